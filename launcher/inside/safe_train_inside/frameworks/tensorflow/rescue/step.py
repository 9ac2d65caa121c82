"""What the rescue loop needs of a run: its remedies, how to undo it, and the fidelity of that."""

import contextlib
import functools
import re
import traceback
from typing import Any, Callable, List, Sequence, Set

from .... import events
from ....errors import chain
from ....observer.progress import progress, training
from ....protocol import FIDELITIES, Applied, Offer, keeps
from ....rescue import loop, slicing
from ..failures import is_out_of_memory
from ..graph.rewriting import Choice, Source, Variant
from .batches import FETCHES, without_last_batch
from .run import Run, Way

REMEDIES = RECOMPUTE, MICRO_BATCHES, INFERENCE_SLICES = "recompute", slicing.NAME, "inference_slices"
RECOMPUTED = "Some layers' results were computed twice, and so did not have to be kept."
EVALUATED = "The evaluation was computed in slices, with the same results."
BY_SLICE = f"in slices, {slicing.BATCH_STATISTICS.why}"
_NO_GAIN = "the model holds too little that could be computed a second time"
_STILL_TOO_LARGE = "the step did not fit even with results computed again"
_NO_SLICES = "most of the memory goes to parts of the model that cannot be computed in slices"
_CAVEATS = {
    "equivalent": "Random layers drew other numbers from there on, as with another seed.",
    "not undone": "A part of the step that failed may have been done twice.",
    "python": "The script's own Python function in that step may have run twice.",
}
# The effects that are undone with the variables, or that do no harm if they happen twice.
_REPEATABLE = re.compile(
    r"Variable|^Resource|^Rng|^Stateful|Assert|Print|Summary|CheckNumerics|LookupTable(Find|Size)|Nccl|Mutex"
    r"|Timestamp|PyFunc"
)
_COLLECTIVES = ("CollectiveReduceV2", "CollectiveGatherV2")  # their second input is the group's size
_FIRST_STEPS = 2
_PIECES_FROM_THE_START = 16  # a job that starts with them may be unable to take more as it runs


class _Remedy(loop.Remedy):
    def __init__(self, name: str, take: Callable[[Any], bool]) -> None:
        self.name, self._take = name, take

    def take(self, value: Any) -> bool:
        return self._take(value)


class Step(loop.Step):
    """`least` is the fidelity that it must keep. `refuse` is told of each remedy that does not serve.

    With no `freers` it has not failed, and gets its remedies from the start.
    """

    def __init__(
        self, run: Run, least: str, refuse: Callable[[Offer], None], freers: Sequence[Callable[[], Any]] = ()
    ) -> None:
        self._run, self._least, self._refuse, self._freers = run, least, refuse, list(freers)
        self._source = run.history.source = run.history.source or Source(run.function)
        self.trains, self._has_failed = self._source.trains, bool(freers)
        self._freed: List[Applied] = []
        self._refused: Set[str] = set()
        self._first_way = run.way
        inner = self._source.library.all_within(without_last_batch(self._source.whole.nodes))
        self._has_its_batches = sum(each.type in FETCHES for each in inner) == run.kept_batches
        self._caveats = self._of_doing_it_again() if freers else []

    def _of_doing_it_again(self) -> List[str]:
        run, kinds = self._run, {each.type for each in self._source.nodes}
        found = {
            "equivalent": self._source.has_seeds and run.history.runs,
            "not undone": run.history.written and not run.copies,
            "python": any("PyFunc" in each for each in kinds),
        }
        return [name for name, holds in found.items() if holds]

    def remedies(self) -> List[loop.Remedy]:
        first = _Remedy(RECOMPUTE, self._recompute) if self.trains else self._slices(INFERENCE_SLICES)
        return [first, self._slices(MICRO_BATCHES)]

    def _slices(self, name: str) -> _Remedy:
        return _Remedy(name, functools.partial(self._more_slices, name))

    def _recompute(self, _: Any) -> bool:
        way = self._run.way
        if RECOMPUTE in self._refused or (way.choice.recompute and not self._has_failed):
            return False
        choice = way.choice._replace(recompute=True)
        if not way.choice.recompute and self._take(
            choice, [*way.remedies, RECOMPUTE], lambda each: each.recomputes
        ):
            return True
        return self._refusal(
            Offer(remedy=RECOMPUTE, refusal=_STILL_TOO_LARGE if way.choice.recompute else _NO_GAIN)
        )

    def _more_slices(self, name: str, value: Any) -> bool:
        way, history = self._run.way, self._run.history
        value = _PIECES_FROM_THE_START if value is True and not self._has_failed else value
        rows = (way.variant and way.variant.rows) or self._run.rows or training.batch or 1
        count = slicing.more(
            way.choice.slices, rows, value, leap=not (self.trains and training.batch_statistics)
        )
        if name in self._refused or (not count and (way.choice.slices < rows or not self._has_failed)):
            return False
        if not count:
            return self._refusal(Offer(remedy=name, refusal="even one example at a time does not fit"))
        if not self._has_its_batches:
            return self._refusal(Offer(remedy=name, refusal="each call takes several batches from the data"))
        # Each shape of batch gets a function of its own, whose random numbers begin anew.
        draws_anew = self._source.has_seeds and not history.is_fixed
        if draws_anew and not keeps("equivalent", self._least):
            return self._refusal(Offer(remedy=name, fidelity="equivalent", most=rows))
        before = way.variant.peak if way.variant and way.variant.label else float("inf")
        choice = Choice(way.choice.recompute, count, self.trains and self._least == "any", before)
        others = [each for each in way.remedies if each == RECOMPUTE]
        if self._take(choice, [*others, name], lambda each: each.label):
            self._caveats += ["equivalent"] * draws_anew
            return True
        if self._tried.forbidden and self.trains:
            return self._refusal(slicing.BATCH_STATISTICS.offer(rows))
        return self._refusal(Offer(remedy=name, refusal=_NO_SLICES))

    def _refusal(self, offer: Offer) -> bool:
        self._refused.add(offer.remedy)
        self._refuse(offer)
        return False

    def _take(self, choice: Choice, remedies: Sequence[str], helps: Callable[[Variant], Any]) -> bool:
        self._tried = variant = Variant(self._source, choice)
        previous = self._run.way
        self._run.discard()
        with events.tolerated("safe-train could not rewrite this step"):
            prepared = self._run.prepared(variant)
            if helps(variant):
                kept = [each for each in remedies if each != RECOMPUTE or variant.recomputes]
                self._run.go_by(Way(variant, kept), prepared)
        if self._run.way is previous:
            self._run.discard()
        return self._run.way is not previous

    def run(self) -> Any:
        return self._run.go()

    def undo(self, error: Exception) -> bool:
        release(error)
        if self._run.copies:
            self._run.copies.restore()
        if not is_out_of_memory(error):
            # A new process may do better, as when the failure has broken the link between cards.
            events.warn(f"The batch could not be done again ({type(error).__name__}: {error})"[:300])
            return False
        effects = {each.type for each in self._source.nodes if each.has_effect}
        effects = effects.difference(FETCHES if self._has_its_batches else (), self._own_collectives())
        # So early, a restart loses nothing. It is exact, unless it would need these slices too.
        is_changed = getattr(self._run.way.variant, "label", None) is slicing.BATCH_STATISTICS
        least = "exact" if self.trains and progress.steps < _FIRST_STEPS and not is_changed else self._least
        return all(map(_REPEATABLE.search, effects)) and keeps(_fidelity(self._of_doing_it_again()), least)

    def _own_collectives(self) -> List[str]:
        """None if other processes take part in one. They would not do it again."""
        nodes = [each for each in self._source.nodes if each.type in _COLLECTIVES]
        devices = len({each.device for each in nodes})
        return [each.type for each in nodes] if all(each.constant(1) == devices for each in nodes) else []

    def make_room(self) -> bool:
        self._freed += [each for each in (free() for free in self._freers) if each]
        has_freed, self._freers = bool(self._freers and self._freed), []
        if has_freed and self._source.has_seeds:  # the run that failed may have drawn from the old function
            return self._take(self._run.way.choice, self._run.way.remedies, lambda _: True)
        return has_freed

    def applied(self) -> List[Applied]:
        way, found = self._run.way, list(self._freed)
        phase = "training" if self.trains else "evaluation"
        for name in way.remedies if way is not self._first_way else ():
            label = way.variant.label if way.variant and name != RECOMPUTE else None
            event = (
                label.applied(way.variant.rows, way.choice.slices)
                if label and way.variant
                else Applied(remedy=name, say=RECOMPUTED)
            )
            event.remedy, event.phase = name, phase
            if label and not self.trains:
                event.value, event.say = name == INFERENCE_SLICES or event.value, EVALUATED
            found.append(event)
        for event in found[-1:]:
            event.fidelity = max(event.fidelity, _fidelity(self._caveats), key=FIDELITIES.index)
            event.say = " ".join([event.say, *map(_CAVEATS.__getitem__, dict.fromkeys(self._caveats))])
        return found


def _fidelity(caveats: Sequence[str]) -> str:
    return "unverified" if set(caveats) - {"equivalent"} else "equivalent" if caveats else "exact"


def release(error: BaseException) -> None:
    """The frames of its traceback hold the failed work's tensors, as do those that Keras has hidden."""
    for cause in chain(error):
        for last, _ in traceback.walk_tb(cause.__traceback__):
            frame: Any = last
            with contextlib.suppress(RuntimeError):  # at the first that is still running
                while frame:
                    caller = frame.f_back
                    frame.clear()
                    frame = caller
