"""Rewires a backward pass that has just been traced, so that it reads copies of the forward operations.

The model's Python is not run again, and only operations without state are copied. So moving statistics
advance once, random draws are the same, and every tensor has the value that it had before.
"""

import bisect
from typing import Any, Dict, Iterable, List, Sequence, Set, Tuple

from ..library import tf, under_xla
from .plan import Value, plan
from .sizes import SHAPE_ONLY, size_of, small_limit

_NEVER = ("Placeholder", "PlaceholderWithDefault", "Const", "XlaOptimizationBarrier")


class Passes:
    """`known` is how many operations the graph had before the gradients were asked for."""

    def __init__(self, targets: Sequence[Any], gradients: Sequence[Any], known: int) -> None:
        self._graph, self._targets = tf.compat.v1.get_default_graph(), targets
        self._age = {op: at for at, op in enumerate(self._graph.get_operations())}
        everything = _in_order((tensor.op for tensor in [*targets, *gradients]), self._age)
        self._backward = [op for op in everything if self._age[op] >= known]
        forward = [op for op in everything if self._age[op] < known]
        self._place = {op: at for at, op in enumerate(forward)}
        saved = {_key(each) for op in self._backward if op.type not in SHAPE_ONLY for each in op.inputs}
        self._small = small_limit([size_of(op.outputs[index]) for op, index in saved if op in self._place])
        self._copyable = _worth_copying(forward, self._small)
        self._last_used = {
            _key(each): at for at, op in enumerate(forward) if op.type not in SHAPE_ONLY for each in op.inputs
        }
        values = [
            Value(at, self._last_used.get(_key(each), at), size_of(each), _key(each) in saved)
            for at, op in enumerate(forward)
            if op in self._copyable
            for each in op.outputs
        ]
        self.plan = plan(values, len(forward))
        self._copies: Dict[Any, Any] = {}

    def rewire(self) -> None:
        users: Dict[int, List[Tuple[int, Any, int]]] = {}
        for at, op in enumerate(self._backward):
            for index, tensor in enumerate(op.inputs):
                if op.type not in SHAPE_ONLY and self._is_dropped(tensor):
                    users.setdefault(self._segment(self._place[tensor.op]), []).append((at, op, index))
        done, earlier = 0, [target.op for target in self._targets]
        for reads in sorted(users.values(), key=lambda reads: reads[0][0]):
            # Left to itself, TensorFlow would run the copies at once, or merge them with the originals.
            first = reads[0][0]
            gate = self._create("NoOp", after=[*earlier, *self._backward[done:first]])
            done, earlier = first, [gate]
            ops = _in_order((op.inputs[index].op for _, op, index in reads), self._age, self._is_dropped)
            self._copy(ops, gate, self._fenced(ops, first) if under_xla() else {})
            for _, op, index in reads:
                tensor = op.inputs[index]
                op._update_input(index, self._copies[tensor.op].outputs[tensor.value_index])

    def _segment(self, at: int) -> int:
        return bisect.bisect_right(self.plan.starts, at)

    def _is_dropped(self, tensor: Any) -> bool:
        """The last segment is needed at once, so it is kept."""
        if tensor.op not in self._copyable:
            return False
        made = self._place[tensor.op]
        segment = self._segment(made)
        last = self._segment(self._last_used.get(_key(tensor), made))
        return segment == last and segment < len(self.plan.starts)

    def _copy(self, ops: List[Any], gate: Any, fenced: Dict[Any, Any]) -> None:
        for op in ops:
            inputs = [
                self._copies[each.op].outputs[each.value_index]
                if self._is_dropped(each)
                else fenced.get(_key(each), each)
                for each in op.inputs
            ]
            after = [] if any(map(self._is_dropped, op.inputs)) else [gate]
            self._copies[op] = self._create(op.type, inputs, op.outputs, after, op.node_def.attr, op.device)

    def _fenced(self, ops: List[Any], first: int) -> Dict[Any, Any]:
        """XLA ignores control edges. So the kept values go through a barrier, with the gradient so far."""
        kept = {_key(each): each for op in ops for each in op.inputs if not self._is_dropped(each)}
        tensors = [each for each in kept.values() if each.dtype.is_floating and each.op.type != "Const"]
        earlier = set(self._backward[:first])
        waiting = [
            (op, index, each)
            for op in self._backward[first:]
            for index, each in enumerate(op.inputs)
            if each.op in earlier and each.dtype.is_floating and size_of(each) > self._small
        ]
        passing = [*tensors, *(each for _, _, each in waiting)]
        if not passing:
            return {}
        outputs = self._create("XlaOptimizationBarrier", passing, passing).outputs
        for (op, index, _), output in zip(waiting, outputs[len(tensors) :]):
            op._update_input(index, output)
        return {_key(each): output for each, output in zip(tensors, outputs)}

    def _create(
        self,
        kind: str,
        inputs: Sequence[Any] = (),
        like: Sequence[Any] = (),
        after: Sequence[Any] = (),
        attrs: Any = None,
        device: str = "",
    ) -> Any:
        """No tape sees it, as none may see a second forward pass."""
        dtypes, attrs = [each.dtype for each in like], dict(attrs or {})
        if kind == "XlaOptimizationBarrier":
            attrs["T"] = tf.compat.v1.AttrValue()
            attrs["T"].list.type.extend(each.as_datatype_enum for each in dtypes)
        with self._graph.control_dependencies(after):
            op = self._graph._create_op_internal(kind, list(inputs), dtypes, name="again", attrs=attrs)
        if device:
            op._set_device(device)
        for output, model in zip(op.outputs, like):
            output.set_shape(model.shape)
        return op


def _key(tensor: Any) -> Tuple[Any, int]:
    return tensor.op, tensor.value_index


def _in_order(ends: Iterable[Any], age: Dict[Any, int], follow: Any = lambda _: True) -> List[Any]:
    """These operations and all that they depend on, as they were made, but each after its inputs."""
    needs: Dict[Any, List[Any]] = {}
    pending = list(ends)
    while pending:
        op = pending.pop()
        if op not in needs:
            needs[op] = [each.op for each in op.inputs if follow(each)]
            pending.extend(needs[op])
    ordered: List[Any] = []
    placed: Set[Any] = set()
    pending = sorted(needs, key=lambda op: -age[op])
    while pending:
        missing = [op for op in needs[pending[-1]] if op not in placed]
        pending.extend(missing)
        if not missing:
            op = pending.pop()
            if op not in placed:
                placed.add(op)
                ordered.append(op)
    return ordered


def _worth_copying(forward: Sequence[Any], small: int) -> Set[Any]:
    copyable, drawn = set(), set()
    for op in forward:
        size = sum(map(size_of, op.outputs))
        large = [each for each in op.inputs if size_of(each) > small]
        if op.op_def.is_stateful:
            drawn.update([op] * ("Random" in op.type))
        elif large and all(each.op in drawn and size <= size_of(each) for each in large):
            drawn.add(op)  # a draw cannot be repeated, and the mask that is made of it is the smaller to keep
        elif size > small and _is_plain(op):
            copyable.add(op)
    return copyable


def _is_plain(op: Any) -> bool:
    """A function's call, a loop or a branch has a backward pass of its own."""
    if (
        op.type in _NEVER
        or "PyFunc" in op.type
        or any(attr.type.endswith(("func", "func)")) for attr in op.op_def.attr)
    ):
        return False
    return not any(each.dtype in (tf.resource, tf.variant) for each in [*op.inputs, *op.outputs])
