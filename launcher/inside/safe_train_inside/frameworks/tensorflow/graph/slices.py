"""Chooses the operations that run a slice at a time, in a loop. Pure: it adds nothing to a graph.

Whatever needs a whole tensor gets it, joined or added up from the slices. If slices then need that result, as
they do with a loss over the whole batch, a further loop follows. So the choices made here bear only on memory
and time. The one exception is `by_slice`, with which batch normalisation takes each slice's own statistics.
"""

import collections
import itertools
import re
from typing import Any, Dict, List, NamedTuple, Optional, Set, Tuple

from . import program
from .cuts import MEAN, OWN, SUM, Cut, cuts
from .program import Node, Program, Value

_STATISTICS = re.compile(r"(^|/)(moments|batchnorm)(_\d+)?/")
_MOST_WORK = 4  # times that of the step as written


class Axis(NamedTuple):
    index: Any  # or SUM, MEAN or OWN
    rows: int  # the examples that lie along it


class Loop(NamedTuple):
    rows: int
    device: str
    nodes: List[Node]
    results: List[Value]


class Plan:
    def __init__(self, step: Program, by_slice: bool) -> None:
        self.step, self._by_slice = step, by_slice
        self.cuts: Dict[Node, Tuple[Cut, int]] = {}  # of the nodes that run in a loop, with its rows
        self.axes: Dict[Value, Axis] = {}  # of what they give
        self.statistics: Set[Value] = set()  # those of a slice, which stand in for the batch's
        self._examples = {v: Axis(0, v.shape[0]) for v in step.inputs if v.shape and v.shape[0] > 1}
        self.rows = self._examples[max(self._examples, key=lambda v: v.bytes)].rows if self._examples else 0
        self._latest_rows = self.rows or 1  # each replica has its own
        chosen = {node: self._follow(node) for node in step.nodes}
        self._small = program.small_limit([each.bytes for each in self._examples])
        drawn = program.only_drawn(step.nodes, self._small)
        joined: Set[Value] = set()
        for node in step.nodes:
            self._place(node, None if node in drawn else chosen[node], joined)
        self._draw_in(drawn)
        self.is_exact = not self.statistics and all(cut.is_exact for cut, _ in self.cuts.values())
        self.stages = self._stages()

    def _follow(self, node: Node) -> Optional[Tuple[Cut, int]]:
        """Finds where the examples lie in the node's outputs. Past one with no rule, that is a guess."""
        known = [at for at, each in enumerate(node.inputs) if each in self._examples]
        for at in sorted(known, key=lambda at: -node.inputs[at].bytes):
            index, self._latest_rows = self._examples[node.inputs[at]]
            for cut in _fitting(node, self._latest_rows):
                if cut.inputs[at] == index and (cut.is_exact or self._by_slice):
                    return self._along(node, cut)
        if node.type in ("BroadcastTo", "Tile") and _STATISTICS.search(node.name):  # a statistic's gradient
            for cut in _fitting(node, self._latest_rows):
                if cut.outputs[0] == 0 and cut.inputs[0] is None:
                    return self._along(node, cut)
        if known or node.draws or any(each.dtype == "variant" for each in node.inputs):
            rows = self._latest_rows
            guessed = [each for each in node.outputs if rows in (each.shape or ())]
            self._examples.update((each, Axis(each.shape.index(rows), rows)) for each in guessed)
        return None

    def _along(self, node: Node, cut: Cut) -> Tuple[Cut, int]:
        for value, index in zip(node.outputs, cut.outputs):
            if type(index) is int:
                self._examples[value] = Axis(index, self._latest_rows)
        return cut, self._latest_rows

    def _place(self, node: Node, chosen: Optional[Tuple[Cut, int]], joined: Set[Value]) -> None:
        own = [each for each in node.inputs if each in self.statistics]
        if chosen:
            # A small tensor's statistics are best taken whole: the rest of the model then runs only twice.
            is_statistic = not chosen[0].is_exact or (node.type == "Mean" and chosen[0].outputs[0] == MEAN)
            is_sliced = any(each in self.axes and each not in joined for each in node.inputs)
            if self.holds_much(node) or own or (is_sliced and not is_statistic):
                self._add(node, *chosen)
                if self._by_slice and _STATISTICS.search(node.name) and chosen[0].outputs[0] in (SUM, MEAN):
                    self.statistics.update(node.outputs)
        elif (
            own and not node.has_state and (_is_backward(node) or not any(_is_backward(v.node) for v in own))
        ):
            self._add(
                node, Cut([None] * len(node.inputs), [MEAN] * len(node.outputs)), self.axes[own[0]].rows
            )
            self.statistics.update(node.outputs)
        joined.update(each for at, each in enumerate(node.inputs) if not self.stays_in_loop(node, at))

    def holds_much(self, node: Node) -> bool:
        return any(
            each.bytes > self._small for each in [*node.inputs, *node.outputs] if each in self._examples
        )

    def _add(self, node: Node, cut: Cut, rows: int) -> None:
        self.cuts[node] = cut, rows
        self.axes.update((value, Axis(index, rows)) for value, index in zip(node.outputs, cut.outputs))

    def stays_in_loop(self, node: Node, at: int) -> bool:
        """Whether the node takes that input from the same slice."""
        value = node.inputs[at]
        if node not in self.cuts or value not in self.axes:
            return False
        (cut, rows), axis = self.cuts[node], self.axes[value]
        return axis.rows == rows and (axis.index in (cut.inputs[at], OWN) or value in self.statistics)

    def _draw_in(self, drawn: Set[Node]) -> None:
        """A large value that only slices need is made in slices too, as the gradient of a mean is."""
        wanted: Dict[Value, Set[Optional[Axis]]] = collections.defaultdict(set)
        wanted.update((each, {None}) for each in self.step.outputs)
        for node in reversed(self.step.nodes):
            if node not in self.cuts and node not in drawn and len(node.outputs) == 1:
                axes = wanted[node.outputs[0]]
                axis = next(iter(axes)) if len(axes) == 1 and node.outputs[0].bytes > self._small else None
                for cut in _fitting(node, axis.rows) if axis else ():
                    if axis and cut.outputs[0] == axis.index and cut.is_exact:
                        self._add(node, cut, axis.rows)
            cut, rows = self.cuts.get(node, (Cut([None] * len(node.inputs), []), 0))
            for value, index in zip(node.inputs, cut.inputs):
                wanted[value].add(None if index is None else Axis(index, rows))

    def _stages(self) -> List[Tuple[List[Node], List[Loop]]]:
        """Each has the nodes that run whole, and then its loops. Those with state keep their order."""
        stage: Dict[Any, int] = {None: 0}
        latest: Dict[Optional[Value], int] = collections.defaultdict(int)  # by the variable
        self._joined = dict.fromkeys(each for each in self.step.outputs if each in self.axes)
        for node in self.step.nodes:
            waits = [0]
            for at, value in enumerate(node.inputs):
                is_joined = value in self.axes and not self.stays_in_loop(node, at)
                self._joined.update({value: None} if is_joined else {})
                waits.append(stage[value.node] + is_joined)
            states: List[Any] = [each for each in node.inputs if each.dtype == "resource"]
            states = states or [None] * node.has_effect
            stage[node] = max([*waits, *(latest[each] for each in states)])
            latest.update(dict.fromkeys(states, stage[node]))
        wanted: Dict[Node, int] = {}
        for node in reversed(self.step.nodes):
            # An optimizer's work on its own variables would be done first, and be held through every loop.
            if not (node in self.cuts or node.has_state or self.holds_much(node)):
                stage[node] = wanted.get(node, stage[node])
            wanted.update((v.node, min(stage[node], wanted.get(v.node, stage[node]))) for v in node.inputs)
        stages: List[Tuple[List[Node], List[Loop]]] = [([], []) for _ in range(max(stage.values()) + 1)]
        for node in self.step.nodes:
            if node not in self.cuts:
                stages[stage[node]][0].append(node)
        results: Dict[Tuple[int, int, str], List[Value]] = collections.defaultdict(list)
        for value in self._joined:
            results[stage[value.node], self.axes[value].rows, value.node.device].append(value)
        for (number, rows, device), values in results.items():
            whole = {
                each for each in self._joined if stage[each.node] < number and each not in self.statistics
            }
            stages[number][1].append(Loop(rows, device, self._needed_for(values, whole), values))
        return stages

    def _needed_for(self, results: List[Value], whole: Set[Value]) -> List[Node]:
        found = program.needed(
            (each.node for each in results),
            lambda node: [
                each.node
                for at, each in enumerate(node.inputs)
                if self.stays_in_loop(node, at) and each not in whole
            ],
        )
        return list(filter(found.__contains__, self.step.nodes))

    @property
    def can_run(self) -> bool:
        """And in a bearable time: each further loop does much of the work again."""
        nodes = [node for _, loops in self.stages for loop in loops for node in loop.nodes]
        work, once = (sum(node.outputs[0].bytes for node in each) for each in (nodes, set(nodes)))
        return 0 < work <= _MOST_WORK * once and not any(
            self.axes[each].index == OWN for each in self._joined
        )

    def peak(self, slices: int) -> float:
        """About the most bytes that are held for the examples."""
        nodes = self.step.nodes
        last = {value: at for at, node in enumerate(nodes) for value in [*node.outputs, *node.inputs]}
        changes = [0.0] * (len(nodes) + 1)
        for at, node in enumerate(nodes):
            for value in node.outputs:
                axis = self.axes.get(value)
                if value in self._examples or (axis and type(axis.index) is int):
                    size = value.bytes / (min(slices, axis.rows) if axis and value not in self._joined else 1)
                    changes[at] += size
                    changes[last[value] + 1] -= size
        return max(itertools.accumulate(changes))


def _fitting(node: Node, rows: int) -> List[Cut]:
    """The cuts whose axes hold a whole number of elements for each example."""
    values = [*node.inputs, *node.outputs]
    return [
        cut
        for cut in cuts(node)
        if all(
            type(axis) is not int or (v.shape and v.shape[axis] % rows == 0)
            for v, axis in zip(values, [*cut.inputs, *cut.outputs])
        )
    ]


def _is_backward(node: Node) -> bool:
    return program.is_gradient(node) or node.type == "AddN"
