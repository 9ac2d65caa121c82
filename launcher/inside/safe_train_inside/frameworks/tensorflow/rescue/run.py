"""One run of a traced function, and what its earlier runs have shown."""

import contextlib
from typing import Any, Callable, List, Optional, Sequence, Tuple

from ..graph.rewriting import Choice, Source, Variant
from ..interception import Call
from ..library import tf
from . import batches, variables

_FIRST_RUNS = 2  # the second is the first to hold the optimizer's state from its start
_FIRST_RESCUED_RUNS = 30  # so near the limit, the chance order of its allocations can fail a step
_HISTORY = "safe_train_history"

Shapes = Tuple[int, ...]  # the lengths of every axis of every tensor in a batch


class Way:
    """The function as written or a variant of it, and the largest batches that it has managed."""

    def __init__(self, variant: Optional[Variant] = None, remedies: Sequence[str] = ()) -> None:
        self.variant, self.remedies = variant, remedies
        self.choice = variant.choice if variant else Choice()
        self.runs = 0
        self.largest: List[Shapes] = []

    @property
    def is_new(self) -> bool:
        return self.runs < (_FIRST_RESCUED_RUNS if self.variant else _FIRST_RUNS)

    def has_managed(self, shapes: Shapes) -> bool:
        return any(_within(shapes, each) for each in self.largest)


def _within(one: Shapes, other: Shapes) -> bool:
    return len(one) == len(other) and all(a <= b for a, b in zip(one, other))


class History:
    """It is kept on the function, and so goes when that does."""

    def __init__(self, graph: Any, inputs: List[Any], arguments: int) -> None:
        self.feeds = batches.feeds_of(graph)
        self.written = variables.written_by(graph, inputs)
        self.data = [at for at, each in enumerate(inputs) if each.dtype != tf.resource]
        self.lasting = [at for at in range(arguments, len(inputs)) if variables.is_variable(inputs[at])]
        self.is_fixed = all(graph.inputs[at].shape.is_fully_defined() for at in self.data)
        self.is_fixed = self.is_fixed and all(each.is_fixed for each in self.feeds)
        self.ways = [Way()]
        self.runs = 0
        self.source: Optional[Source] = None


class Run:
    """Making one changes nothing."""

    def __init__(self, call: Call, must_keep_batch: bool, may_fail_late: bool) -> None:
        self.function, arguments, *rest = call.args
        captured = rest[0] if rest else call.kwargs.pop("captured_inputs")
        self._call, self._arguments = call, list(arguments)
        call.args = (self.function, self._arguments, captured, *rest[1:])
        self._inputs = [
            each if isinstance(each, tf.Tensor) else each.handle for each in (*self._arguments, *captured)
        ]
        if _HISTORY not in vars(self.function):
            vars(self.function)[_HISTORY] = History(self.function.graph, self._inputs, len(self._arguments))
        self.history: History = vars(self.function)[_HISTORY]
        self.way = self.history.ways[-1]
        # Keeping a batch costs time, so it is done only where a failure is likely or a remedy needs it.
        is_wanted = must_keep_batch or may_fail_late or self.way.is_new or self.way.variant
        feeds = self.history.feeds if is_wanted or any(each.varies for each in self.history.feeds) else []
        # For an iterator on another device TensorFlow would make another copy of the function.
        devices = [self._inputs[each.place].device for each in feeds]
        is_possible = must_keep_batch or all("CPU" in each for each in devices)
        is_alike = is_possible and [each.prepare(at).device for each, at in zip(feeds, devices)] == devices
        self._feeds = feeds if is_alike or must_keep_batch else []
        self.kept_batches = len(self._feeds)
        self.copies: Optional[variables.Copies] = None
        self._prepared: Optional[Callable[[], Any]] = None

    def take_batch(self) -> None:
        """An error of the job's data pipeline comes from here."""
        self._batches = [each.fetch(self._inputs[each.place]) for each in self._feeds]
        tensors = [each for batch in self._batches for each in batch] + [
            self._inputs[at] for at in self.history.data
        ]
        shapes = [each.shape.as_list() for each in tensors]
        self.rows = next((each[0] for each in shapes if each), 0)
        self._shapes = tuple(length for each in shapes for length in each)
        self.way = next((each for each in self.history.ways if each.has_managed(self._shapes)), self.way)
        is_seen = self.kept_batches > 0 or not self.history.feeds
        self.is_likely_to_fail = self.way.is_new or (is_seen and not self.way.has_managed(self._shapes))

    def copy_variables(self) -> None:
        with contextlib.suppress(MemoryError):
            self.copies = variables.Copies(self._inputs[at] for at in self.history.written)

    def prepared(self, variant: Optional[Variant]) -> Callable[[], Any]:
        inputs = list(self._inputs)
        for feed, batch in zip(self._feeds, self._batches):
            if batch:
                inputs[feed.place] = feed.relay(batch, inputs[feed.place].device)
        if variant:
            return variant.prepared(inputs, self.history.lasting)
        if self._feeds:
            count = len(self._arguments)
            self._call.args = (self.function, inputs[:count], inputs[count:], *self._call.args[3:])
        return self._call.proceed

    def go_by(self, way: Way, prepared: Callable[[], Any]) -> None:
        """From now on, for each batch that is larger than the earlier ways have managed."""
        ways = self.history.ways
        if self.way.has_managed(self._shapes):
            self.way.largest = []
        ways[ways.index(self.way) + 1 :] = [way]
        if self.way.variant and not self.way.largest:
            ways.remove(self.way)  # it has managed nothing, and holds constants
        self.way, self._prepared = way, prepared

    def discard(self) -> None:
        """Of what has been prepared."""
        self._prepared = None
        for feed in self._feeds:
            feed.forget()

    def go(self) -> Any:
        way, prepared, self._prepared = self.way, self._prepared, None
        try:
            result = (prepared or self.prepared(way.variant))()
        except BaseException:
            self.discard()
            raise
        if self.is_likely_to_fail or not way.runs:
            way.largest = [self._shapes, *(each for each in way.largest if not _within(each, self._shapes))]
        way.runs += 1
        self.history.runs += 1
        return result
