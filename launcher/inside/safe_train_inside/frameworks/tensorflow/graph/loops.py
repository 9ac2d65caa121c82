"""Adds a plan of `slices` to the graph that is being traced. Its loops take one slice after another."""

import itertools
from typing import Any, Callable, List, Sequence, Tuple

from ....rescue import slicing
from ..library import tf
from . import program
from .cuts import MEAN, RESHAPES, SHAPE_INPUT, SUM
from .program import Make, Node, Value, Values
from .slices import Loop, Plan
from .turns import Turns

Emit = Callable[[Sequence[Node], Values, Make], None]


class Loops:
    """`emit_slice` adds the nodes of one slice, and may recompute them."""

    def __init__(self, plan: Plan, slices: int, values: Values, emit_slice: Emit) -> None:
        self._plan, self._slices, self._values, self._emit_slice = plan, slices, values, emit_slice
        self._turns = Turns([each for nodes, _ in plan.stages for each in nodes], program.copy)

    def emit(self) -> None:
        for nodes, loops in self._plan.stages:
            program.emit(nodes, self._values, self._turns.make)
            for loop in loops:
                self._values.update(zip(loop.results, self._loop(loop)))

    def _loop(self, loop: Loop) -> List[Any]:
        plan = self._plan
        added = [each for each in loop.results if plan.axes[each].index in (SUM, MEAN)]
        joined = [each for each in loop.results if each not in set(added)]
        sums: List[Any] = []
        for each in added:
            with tf.control_dependencies(sums[-1:] or self._turns.latest[loop.device]):
                sums.append(_on_its_device(each, _zeros, each))
        with tf.control_dependencies(sums[-1:] or self._turns.latest[loop.device]):
            start = tf.identity(0)
        parts = []
        fewest = (slicing.PROVEN if plan.is_exact else slicing.BATCH_STATISTICS).most(loop.rows)
        # XLA needs one size for each loop. `start` goes from one into the next, so they take turns.
        for size, spans in itertools.groupby(slicing.spans(loop.rows, min(self._slices, fewest)), len):
            count = len(list(spans))

            def body(index: Any, start: Any, sums: Any, arrays: Any, size: int = size) -> Any:
                made, after = self._slice(loop, start, size, dict(zip(added, sums)))
                sums = [after[each] for each in added]
                arrays = [array.write(index, self._swapped(v, made[v])) for v, array in zip(joined, arrays)]
                return index + 1, start + size, sums, arrays

            arrays = [_on_its_device(each, tf.TensorArray, each.dtype, count) for each in joined]
            _, start, sums, arrays = tf.while_loop(
                lambda index, *_, count=count: index < count,
                body,
                (0, start, sums, arrays),
                parallel_iterations=1,
            )
            parts.append([_on_its_device(each, array.concat) for each, array in zip(joined, arrays)])
        self._turns.latest[loop.device] = [start]
        found = {each: tf.cast(total, each.dtype) for each, total in zip(added, sums)}
        found.update(
            (v, self._swapped(v, _on_its_device(v, tf.concat, list(pieces), 0)))
            for v, *pieces in zip(joined, *parts)
        )
        return [tf.ensure_shape(found[each], each.shape) for each in loop.results]

    def _addend(self, value: Value, tensor: Any, size: int) -> Any:
        index, rows = self._plan.axes[value]
        wide = tf.cast(tensor, _sum_type(value))
        return wide * (size / rows) if index == MEAN else wide

    def _swapped(self, value: Value, tensor: Any) -> Any:
        """With the axis of the examples and the first one exchanged."""
        order, index = list(range(len(value.shape))), self._plan.axes[value].index
        order[0], order[index] = index, 0
        return tf.transpose(tensor, order) if index else tensor

    def _slice(self, loop: Loop, start: Any, size: int, sums: Values) -> Tuple[Values, Values]:
        """Returns its values, and the sums with its part added."""

        def part(value: Value, axis: Any) -> List[int]:
            return [each * size // loop.rows if at == axis else each for at, each in enumerate(value.shape)]

        def given(node: Node, at: int, made: Any) -> Any:
            value, axis = node.inputs[at], self._plan.cuts[node][0].inputs[at]
            if made is not None and self._plan.stays_in_loop(node, at):
                return made * (loop.rows / size) if self._plan.axes[value].index == SUM else made
            whole = self._values[value]
            if axis is None:  # a constant must be seen to be one
                return program.copy(value.node, [])[0] if value.node and value.node.type == "Const" else whole
            begin = [start * (each // loop.rows) if at == axis else 0 for at, each in enumerate(value.shape)]
            with tf.device(node.device):
                return tf.ensure_shape(tf.slice(whole, begin, part(value, axis)), part(value, axis))

        def make(node: Node, inputs: List[Any]) -> Sequence[Any]:
            inputs = [given(node, at, each) for at, each in enumerate(inputs)]
            axes = self._plan.cuts[node][0].outputs
            if node.type in RESHAPES:
                return [
                    _on_its_device(node.outputs[0], tf.reshape, inputs[0], part(node.outputs[0], axes[0]))
                ]
            if node.type == "Tile":
                times = [
                    a // (b or 1) for a, b in zip(part(node.outputs[0], axes[0]), inputs[0].shape.as_list())
                ]
                inputs[1] = tf.constant(times, inputs[1].dtype)
            elif node.type in SHAPE_INPUT:
                at = SHAPE_INPUT[node.type]
                inputs[at] = tf.constant(part(node.outputs[0], axes[0]), inputs[at].dtype)
            outputs = program.create(node, inputs)
            for output, value, axis in zip(outputs, node.outputs, axes):
                if type(axis) is int:
                    output.set_shape(part(value, axis))  # it raises if a rule is at odds with TensorFlow
            return outputs

        def make_and_add(node: Node, inputs: List[Any]) -> Sequence[Any]:
            """Within the node's turn. Or else the slice would hold a second copy of all the gradients."""
            outputs = list(make(node, inputs))
            for at, value in enumerate(node.outputs):
                if value in sums and value not in after:
                    with tf.device(node.device):
                        after[value] = sums[value] + self._addend(value, outputs[at], size)
                        with tf.control_dependencies([after[value]]):
                            outputs[at] = tf.identity(outputs[at])
            return outputs

        made: Values = {}
        after: Values = {}
        self._emit_slice(loop.nodes, made, make_and_add)
        return made, after


def _zeros(value: Value) -> Any:
    """Those of `tf.zeros` would become constants, which the function holds for as long as it lives."""
    return tf.raw_ops.Empty(shape=tf.constant(value.shape, tf.int32), dtype=_sum_type(value), init=True)


def _sum_type(value: Value) -> Any:
    return tf.float32 if value.dtype in (tf.float16, tf.bfloat16) else value.dtype


def _on_its_device(value: Value, function: Any, *arguments: Any) -> Any:
    with tf.device(value.node.device):
        return function(*arguments)
