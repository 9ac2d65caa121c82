"""Stands in for the function by which Keras runs one kind of step of one model."""

import contextlib
import sys
from typing import Any, List, Optional, Set, Tuple

from .... import events
from ....observer.progress import progress
from ....protocol import keeps
from .. import chosen, journal, slicing
from ..chosen import Choice, Step
from ..library import Keras, arrays_in, is_out_of_memory, tf
from . import gathering, retry
from .feeding import Feed, can_hold
from .undo import Undo, traits_of

_FIRST_STEPS = 2  # the second is the first to hold the optimizer's state from its start
_MOST_SHAPES = 4096
_NOT_UNDONE = "A step failed with no copy of the weights at hand, so a part of it may have been done twice."
_OTHER_DRAWS = "From the step that failed on, random layers drew other numbers, as with another seed."
_OTHER_VALUES = (
    "The step was traced again after a Python value in it had changed. It took the new value, "
    "which it would otherwise have ignored."
)

Shapes = Tuple[int, ...]  # the lengths of every axis of every tensor in a batch


class _Way:
    """A function with one choice of remedies, and the batches that it has been seen to manage."""

    def __init__(self, function: Any, choice: Choice) -> None:
        self.feed, self.choice = Feed(function), choice
        self.steps = 0
        self.traced: Any = None
        self._largest: List[Shapes] = []
        self._seen: Set[Shapes] = set()

    def has_managed(self, shapes: Shapes) -> bool:
        if shapes not in self._seen and len(self._seen) < _MOST_SHAPES and self._covers(shapes):
            self._seen.add(shapes)
        return shapes in self._seen or self._covers(shapes)

    def _covers(self, shapes: Shapes) -> bool:
        return any(_within(shapes, each) for each in self._largest)

    def managed(self, shapes: Shapes) -> None:
        self._largest = [shapes, *(each for each in self._largest if not _within(each, shapes))]

    def forget(self) -> None:
        self._largest, self._seen = [], set()


def _within(one: Shapes, other: Shapes) -> bool:
    return len(one) == len(other) and all(a <= b for a, b in zip(one, other))


class Guard:
    """A batch that is no larger than one that fitted goes on as that one did, so a remedy touches few."""

    def __init__(self, keras: Keras, model: Any, kind: str, make: Any) -> None:
        self._keras, self._model, self._kind, self._make = keras, model, kind, make
        self._ways = [_Way(getattr(model, f"{kind}_function"), chosen.ordered(kind))]
        self._can_hold = can_hold(model, kind, keras) and "horovod" not in sys.modules
        self._on_host = False

    def __getattr__(self, name: str) -> Any:
        """TensorBoard draws the function's graph."""
        if name == "_ways":
            raise AttributeError(name)
        return getattr(self._ways[-1].feed.latest, name)

    def __call__(self, source: Any) -> Any:
        way = self._ways[-1]
        if not (self._can_hold and tf.executing_eagerly() and way.feed.takes(source)):
            return self._run_unheld(way, source)
        batch = source if isinstance(source, list) else next(source)
        shapes = tuple(
            length
            for each in tf.nest.flatten(batch, expand_composites=True)
            for length in getattr(each, "shape", ())
        )
        way = next((each for each in self._ways[:-1] if each.has_managed(shapes)), way)
        # Copying the weights at every step would slow a healthy job, so it is done where a failure is likely.
        undo = Undo(self._model) if way.steps < _FIRST_STEPS or not way.has_managed(shapes) else None
        if undo:
            self._offer(batch)
        if self._on_host or (self._kind == "predict" and way.choice.name == journal.INFERENCE_SLICES):
            gathering.move_to_host(self._keras)
        try:
            return self._run(way, source, batch, shapes, undo)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            rescue = self._recover(error, way, source, batch, shapes, undo)
            if rescue is None:
                journal.repeat(way.choice.name, self._kind)
                raise
        return rescue.result

    def _run_unheld(self, way: _Way, source: Any) -> Any:
        """The next attempt can still start with a remedy."""
        if not way.steps:
            self._offer(None)
        way.steps += 1
        try:
            with chosen.run(Step(self._model, self._kind, way.choice)):
                return way.feed.plain(source)
        except tf.errors.ResourceExhaustedError:
            self._offer(None)
            journal.repeat(way.choice.name, self._kind)
            raise

    def _run(self, way: _Way, source: Any, batch: Any, shapes: Shapes, undo: Optional[Undo]) -> Any:
        with chosen.run(Step(self._model, self._kind, way.choice, batch)):
            if undo is None:
                result = way.feed(source, batch)
            else:
                with undo.covering():
                    result = way.feed(source, batch)
                way.traced = undo.function
                way.managed(shapes)
                if self._kind == "train" and "train_tf_function" in vars(self._model):
                    vars(self._model)["train_tf_function"] = way.feed.latest
        way.steps += 1
        return result

    def _offer(self, batch: Any) -> None:
        with events.tolerated("safe-train could not tell whether this model's batch can be split"):
            slicing.offer(self._keras, self._model, self._kind, _rows(batch))

    def _recover(
        self, error: Exception, way: _Way, source: Any, batch: Any, shapes: Shapes, undo: Optional[Undo]
    ) -> Optional[retry.Rescue]:
        from ....rescue.handlers import job_catches

        self._offer(batch)
        if not chosen.job_config.in_place or job_catches(chosen.job_config, error):
            return None
        retry.release(error)
        failed = (undo and undo.function) or way.traced
        is_undone = bool(undo and undo.restore()) or self._kind == "predict"
        caveats = [] if is_undone else [("unverified", _NOT_UNDONE)]
        if (undo and undo.drew_eagerly()) or (failed and way.steps and traits_of(failed).seeds):
            caveats.append(("equivalent", _OTHER_DRAWS))
        # So early, a restart loses nothing and is exact.
        is_early = self._kind == "train" and progress.steps < _FIRST_STEPS
        if any(is_early or not keeps(fidelity, chosen.job_config.fidelity) for fidelity, _ in caveats):
            return None
        again = undo if undo and is_undone else Undo(self._model)
        tried: List[_Way] = []

        def run(choice: Choice) -> Any:
            tried[:] = [_Way(self._made_anew(), choice)]
            try:
                return self._run(tried[0], source, batch, shapes, again)
            except Exception:
                if not again.restore() and ("unverified", _NOT_UNDONE) not in caveats:
                    caveats.append(("unverified", _NOT_UNDONE))
                raise

        rescue = self._with_room(way, run) or retry.search(self._kind, way.choice, self._most(batch), run)
        if rescue:
            if way.has_managed(shapes):
                way.forget()
            self._ways = [*self._ways[: self._ways.index(way) + 1], *tried]
            if all(event.fidelity != "changed" for event in rescue.applied):
                caveats += _differences(failed, tried[0].traced, bool(way.steps))
            fidelity = journal.worst("exact", *(fidelity for fidelity, _ in caveats))
            retry.report(rescue.applied, fidelity, list(dict.fromkeys(remark for _, remark in caveats)))
        return rescue

    def _with_room(self, way: _Way, run: Any) -> Optional[retry.Rescue]:
        """It may be the predictions so far that fill the card."""
        if self._kind != "predict" or not gathering.is_allowed():
            return None
        self._on_host = True
        if gathering.move_to_host(self._keras):
            with contextlib.suppress(tf.errors.ResourceExhaustedError):
                return retry.Rescue(run(way.choice), way.choice, [gathering.note()])
        return None

    def _most(self, batch: Any) -> int:
        return slicing.most_slices(self._model, self._kind, _rows(batch) or 1)

    def _made_anew(self) -> Any:
        """Keras's function, not yet traced."""
        attributes, name = vars(self._model), f"{self._kind}_function"
        attributes[name] = None
        try:
            self._make(self._model)
            return attributes[name]
        finally:
            attributes[name] = self


def _rows(batch: Any) -> Optional[int]:
    return next((int(each.shape[0]) for each in arrays_in(batch) if len(each.shape) and each.shape[0]), None)


def _differences(failed: Any, traced: Any, is_late: bool) -> List[Tuple[str, str]]:
    """Tracing a step runs its Python again, which need not do what it did the first time."""
    if not (failed and traced):
        return []
    before, after = traits_of(failed), traits_of(traced)
    found = [("equivalent", _OTHER_DRAWS)] if before.seeds != after.seeds else []
    if is_late and (before.variables != after.variables or before.numbers != after.numbers):
        found.append(("unverified", _OTHER_VALUES))
    return found
