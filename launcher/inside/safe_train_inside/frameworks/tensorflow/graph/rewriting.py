"""Makes the function that stands in for a traced one, with one choice of remedies."""

import collections
import functools
import re
from typing import Any, Callable, List, NamedTuple, Optional, Sequence

from ....rescue import slicing
from ..library import tf
from . import program
from .loops import Loops
from .program import XLA, Make, Node, Program, Values
from .recompute import Recomputation
from .slices import Plan
from .turns import Turns

_UPDATES = re.compile(r"Assign.*VariableOp|Resource(Sparse)?Apply")
_MOST_SHAPES = 64  # the functions that are kept, since slices need one for each shape of batch


class Source:
    """A traced function, as the part that fetches its batch from iterators and the rest."""

    def __init__(self, function: Any) -> None:
        graph, attrs = function.graph, function.function_def.attr
        self.library, self.structure = program.Library(graph), graph.structured_outputs
        self.is_compiled = XLA in attrs and attrs[XLA].b
        self.whole = whole = program.read(graph, self.library)
        self.nodes = list(self.library.all_within(whole.nodes))
        self.trains = any(program.is_gradient(each) or "Apply" in each.type for each in self.nodes)
        # Such an operation keeps its own place in its sequence of numbers, and a copy begins anew.
        self.has_seeds = any(each.is_seeded for each in self.nodes)
        fetching = [each for each in whole.nodes if each.type.startswith("IteratorGetNext")]
        batches = {value for each in fetching for value in each.outputs if value.dtype == tf.variant}
        fetching += [each for each in whole.nodes if batches.intersection(each.inputs)]
        head = program.needed(fetching, lambda node: [each.node for each in node.inputs])
        rest = [each for each in whole.nodes if each not in head or each.type == "Const"]
        read = [*(value for each in rest for value in each.inputs), *whole.outputs]
        fetched = list(
            dict.fromkeys(each for each in read if each.node in head and each.node.type != "Const")
        )
        self.head = Program(whole.inputs, list(filter(head.__contains__, whole.nodes)), fetched)
        self.rest = Program([*whole.inputs, *fetched], rest, whole.outputs)


class Choice(NamedTuple):
    recompute: bool = False
    slices: int = 1
    may_change: bool = False  # batch normalisation may take each slice's own statistics
    to_beat: float = float("inf")  # the bytes that fewer slices needed


class Variant:
    """What it has found out is there once it has been prepared."""

    def __init__(self, source: Source, choice: Choice) -> None:
        self._source, self.choice = source, choice
        self._head: Any = None
        self._functions: Any = collections.OrderedDict()
        self.recomputes = False
        self.label: Optional[slicing.Label] = None  # of its slices; None if it has none
        self.forbidden = False  # only slices that change the experiment would have helped
        self.rows, self.peak = 0, 0.0

    def prepared(self, inputs: List[Any], lasting: Sequence[int]) -> Callable[[], Any]:
        """It takes the batch from its iterators. The inputs at `lasting` are the same at every call."""
        step = self._source.rest if self.choice.slices > 1 else self._source.whole
        if self.choice.slices > 1 and self._source.head.nodes:
            self._head = self._head or _traced(self._fetch, inputs, self._source.head, lasting)
            inputs = [*inputs, *self._head(*_without(inputs, lasting))]
        key = self.choice.slices > 1 and tuple(
            tuple(each.shape.as_list()) for each in _without(inputs, lasting)
        )
        if key not in self._functions:
            self._functions[key] = _traced(
                self._run, inputs, step, lasting, bool(key), self._source.is_compiled
            )
            if len(self._functions) > _MOST_SHAPES:
                self._functions.popitem(last=False)
        return functools.partial(self._functions[key], *_without(inputs, lasting))

    def _fetch(self, head: Program, inputs: List[Any]) -> Any:
        values = dict(zip(head.inputs, inputs))
        program.emit(head.nodes, values, program.copy)
        return [values[each] for each in head.outputs]

    def _run(self, step: Program, inputs: List[Any]) -> Any:
        outputs, form = iter(self._rewritten(self._source.is_compiled, step, inputs)), self._source.structure
        leaves = [
            None if each is None else next(outputs) for each in tf.nest.flatten(form, expand_composites=True)
        ]
        return tf.nest.pack_sequence_as(form, leaves, expand_composites=True)

    def _rewritten(self, under_xla: bool, step: Program, inputs: List[Any]) -> List[Any]:
        step = program.specialised(step, inputs, self._source.library)
        values = dict(zip(step.inputs, inputs))
        emit = functools.partial(self._emit, under_xla)
        plan = self._plan(step) if self.choice.slices > 1 else None
        if plan:
            Loops(plan, self.choice.slices, values, emit).emit()
        else:
            emit(step.nodes, values, functools.partial(self._with_inner_steps, under_xla))
        return [values[each] for each in step.outputs]

    def _emit(self, under_xla: bool, nodes: Sequence[Node], values: Values, make: Make) -> None:
        make = Turns(nodes, make).make
        recomputation = Recomputation(nodes, under_xla) if self.choice.recompute else None
        if recomputation and recomputation.helps:
            self.recomputes = True
            recomputation.emit(values, make)
        else:
            program.emit(nodes, values, make)

    def _plan(self, step: Program) -> Optional[Plan]:
        """The first batch decides whether the slices are exact."""
        choice = self.choice
        for by_slice in (False, True) if self.label is None else (self.label is not slicing.PROVEN,):
            plan = Plan(step, by_slice)
            peak, to_beat = plan.peak(choice.slices), float("inf") if self.label else choice.to_beat
            if not plan.can_run or peak >= 0.9 * min(to_beat, plan.peak(1)):
                continue
            self.rows, self.forbidden = plan.rows, not (plan.is_exact or choice.may_change)
            if not self.forbidden:
                self.label = self.label or (slicing.PROVEN if plan.is_exact else slicing.BATCH_STATISTICS)
                self.peak = peak
                return plan
        return None

    def _with_inner_steps(self, under_xla: bool, node: Node, inputs: List[Any]) -> Sequence[Any]:
        """The step itself may lie in a compiled function, or in a loop that makes several steps."""
        library, attrs = self._source.library, dict(node.attrs)
        for key, name in node.functions.items():
            is_compiled, inner = library.has(name, XLA), program.read(library.graph(name), library)
            if is_compiled or any(_UPDATES.match(each.type) for each in library.all_within(inner.nodes)):
                run = functools.partial(self._rewritten, under_xla or is_compiled)
                if node.type in program.CALLS:
                    everything = range(len(inputs))
                    return list(_traced(run, inputs, inner, everything, compiled=is_compiled)())
                function = _traced(run, inner.inputs, inner, ())
                function.add_to_graph()
                attrs[key] = tf.compat.v1.AttrValue(func=tf.compat.v1.NameAttrList(name=function.name))
        return program.copy(node, inputs, attrs)


def _without(inputs: Sequence[Any], places: Sequence[int]) -> List[Any]:
    left_out = set(places)
    return [each for at, each in enumerate(inputs) if at not in left_out]


def _traced(
    run: Any,
    inputs: Sequence[Any],
    step: Program,
    lasting: Sequence[int],
    is_specific: bool = False,
    compiled: bool = False,
) -> Any:
    """The lasting inputs are captured, which tells TensorFlow what the variables among them hold."""
    shapes = [each.shape for each in inputs] if is_specific else [each.static for each in step.inputs]
    specs = [tf.TensorSpec(shape, each.dtype) for shape, each in zip(shapes, inputs)]

    def step_in_less_memory(*arguments: Any) -> Any:
        given, captured = iter(arguments), set(lasting)
        return run(step, [each if at in captured else next(given) for at, each in enumerate(inputs)])

    options = {"jit_compile": True} if compiled else {}
    return tf.function(step_in_less_memory, autograph=False, **options).get_concrete_function(
        *_without(specs, lasting)
    )
