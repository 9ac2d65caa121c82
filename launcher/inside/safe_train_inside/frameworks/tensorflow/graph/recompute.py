"""Lets go of the values where a program holds most, and computes them again when they are needed.

That place is the start of a backward pass. Each pass of a step is found and treated by itself.
"""

import bisect
import itertools
from typing import Any, Dict, List, Sequence, Set, Tuple

from ..library import tf
from . import program, segments
from .program import SHAPE_ONLY, Make, Node, Value, Values

_MOST_PASSES = 32
_LEAST_SHARE = 0.05


class Recomputation:
    def __init__(self, nodes: Sequence[Node], under_xla: bool) -> None:
        self._nodes, self._under_xla = nodes, under_xla
        self._made = {value: at for at, node in enumerate(nodes) for value in node.outputs}
        self._reads: Dict[Value, List[int]] = {value: [at] for value, at in self._made.items()}
        for at, node in enumerate(nodes):
            for value in node.inputs if node.type not in SHAPE_ONLY else ():
                self._reads.get(value, []).append(at)
        backward: Set[Node] = set()  # many of its shapes are unknown, and a guess would outweigh the rest
        for node in nodes:
            if program.is_gradient(node) or any(each.node in backward for each in node.inputs):
                backward.add(node)
        forward = [value for value in self._made if _is_plain(value.node) and value.node not in backward]
        self._small = program.small_limit([value.bytes for value in forward])
        drawn = program.only_drawn(nodes, self._small)
        left = [value for value in forward if value.bytes > self._small and value.node not in drawn]
        self._dropped: Dict[Value, int] = {}  # each with the place from which it must be computed again
        most = 0
        for _ in range(_MOST_PASSES):
            held, peak = self._peak(left)
            if held <= most:
                break
            start = min(self._made[each] for each in left if self._made[each] < peak <= self._reads[each][-1])
            most = max(
                most, self._drop([each for each in left if start <= self._made[each] < peak], start, peak)
            )
            left = [each for each in left if not start <= self._made[each] < peak]

    @property
    def helps(self) -> bool:
        """Beside the inputs and the weights, which are held in any case."""
        read = {each for node in self._nodes for each in node.inputs}
        held = sum(each.bytes for each in read if each not in self._made or not _is_plain(each.node))
        return sum(each.bytes for each in self._dropped) > _LEAST_SHARE * held

    def _peak(self, values: List[Value]) -> Tuple[int, int]:
        """The most bytes that are held between two operations, and the place of the second."""
        changes = [0] * (len(self._nodes) + 1)
        for value in values:
            changes[self._made[value] + 1] += value.bytes
            changes[self._reads[value][-1] + 1] -= value.bytes
        return max(zip(itertools.accumulate(changes), itertools.count()))

    def _drop(self, values: List[Value], start: int, peak: int) -> int:
        """Returns the bytes that are still held."""
        spans = [
            segments.Value(
                self._made[value] - start,
                max(at for at in self._reads[value] if at < peak) - start,
                value.bytes,
                self._reads[value][-1] >= peak,
            )
            for value in values
        ]
        plan = segments.plan(spans, peak - start)
        for value, span in zip(values, spans) if plan.helps else ():
            first, last = (bisect.bisect_right(plan.starts, at) for at in (span.made, span.last_used))
            if first == last < len(plan.starts):  # the last segment is needed at once
                self._dropped[value] = peak
        return plan.after

    def emit(self, values: Values, make: Make) -> None:
        again: Values = {}
        waited = 0  # the operations before this one have been waited for
        for at, node in enumerate(self._nodes):
            gone = [each for each in node.inputs if self._dropped.get(each, at + 1) <= at]
            gone = [] if node.type in SHAPE_ONLY else gone
            missing = program.needed(
                (each.node for each in gone if each not in again),
                lambda node: [v.node for v in node.inputs if v in self._dropped and v not in again],
            )
            if missing:
                since = max(waited, min(map(self._dropped.__getitem__, gone)) - 1)
                self._again(missing, range(min(since, at - 1), at), values, again, make)
                waited = at
            inputs = [again[each] if each in gone else values.get(each) for each in node.inputs]
            values.update(zip(node.outputs, make(node, inputs)))

    def _again(self, nodes: Set[Node], earlier: range, values: Values, again: Values, make: Make) -> None:
        """`make` must take turns. Or else TensorFlow would merge the copies with the originals."""
        kept = {v: values[v] for node in nodes for v in node.inputs if v in values and v not in self._dropped}
        if self._under_xla:
            before = [value for at in earlier for value in self._nodes[at].outputs]
            waiting = [
                each for each in before if each.bytes > self._small and self._reads[each][-1] >= earlier.stop
            ]
            _fence(kept, waiting, values)
        for node in sorted(nodes, key=lambda node: self._made[node.outputs[0]]):
            inputs = [again[each] if each in self._dropped else kept.get(each) for each in node.inputs]
            again.update(zip(node.outputs, make(node, inputs)))


def _fence(kept: Values, waiting: List[Value], values: Values) -> None:
    """XLA ignores control edges. So what is kept goes through a barrier, with the gradient so far."""
    ours = [each for each in kept if each.dtype.is_floating]
    tensors = [*(kept[each] for each in ours), *(values[each] for each in waiting)]
    if tensors:
        dtypes = [each.dtype for each in tensors]
        types: Any = tf.compat.v1.AttrValue()
        types.list.type.extend(each.as_datatype_enum for each in dtypes)
        graph = tf.compat.v1.get_default_graph()
        fenced = list(graph.create_op("XlaOptimizationBarrier", tensors, dtypes, attrs={"T": types}).outputs)
        kept.update(zip(ours, fenced))
        values.update(zip(waiting, fenced[len(ours) :]))


def _is_plain(node: Node) -> bool:
    """A function's call, a loop or a branch has a backward pass of its own."""
    is_opaque = any(each.dtype in (tf.resource, tf.variant) for each in [*node.inputs, *node.outputs])
    return bool(node.inputs) and not (node.has_state or node.functions or is_opaque)
