"""Tries one remedy after another on the work that has just run out of memory."""

import contextlib
import gc
import traceback
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Sequence, Set

from .... import events
from ....errors import chain
from ....observer.progress import progress
from ....protocol import Applied, Declined
from .. import chosen, journal, recompute
from ..chosen import Choice
from ..journal import INFERENCE_SLICES, MICRO_BATCHES, RECOMPUTE
from ..library import is_out_of_memory

_IN_VAIN = "the job tried it as it ran, and still did not fit"


class Rescue(NamedTuple):
    result: Any
    choice: Choice
    applied: List[Any]  # the events, which have not been sent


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
    gc.collect()


def search(kind: str, now: Choice, most: int, run: Callable[[Choice], Any]) -> Optional[Rescue]:
    """`run` must leave no trace when it fails. With no rescue, the launcher is told what is left to try."""
    refused: Set[str] = set()
    rung, refusal = chosen.rung_of_slices(kind), ""
    while True:
        choice = chosen.following(now, kind, most, recompute.may_help(), refused)
        if choice is None:
            break
        with journal.held() as seen:
            try:
                return Rescue(run(choice), choice, [event for event in seen if isinstance(event, Applied)])
            except Exception as error:
                reasons = [
                    event.text for event in seen if isinstance(event, Declined) and event.remedy == rung
                ]
                if not reasons and not is_out_of_memory(error):
                    # A new process may do better, as when the failure has broken the link between cards.
                    events.warn(f"The batch could not be done again ({type(error).__name__}: {error})"[:300])
                    return None
                release(error)
        if choice.slices > now.slices and not any(_applies(event, rung) for event in seen):
            refused.add(choice.least)
            refusal = reasons[-1] if reasons else "its step calls no model that could be run in pieces"
        else:
            now, refusal = choice, _IN_VAIN
    if chosen.allowed(rung) and (refusal or now.slices >= most):
        for name in {rung, MICRO_BATCHES}:
            is_spent = now.slices >= most or chosen.job_config.fidelity in refused
            if is_spent or name == INFERENCE_SLICES:
                journal.offer(name, refusal or "the batch cannot be cut any smaller")
    if now.recompute:
        journal.offer(RECOMPUTE, _IN_VAIN)
    return None


def _applies(event: Any, remedy: str) -> bool:
    return isinstance(event, Applied) and event.remedy == remedy


def report(applied: Sequence[Any], fidelity: str = "exact", remarks: Sequence[str] = ()) -> None:
    """`fidelity` and `remarks` are of doing the work twice, whatever the remedy."""
    merged: Dict[str, Any] = {}
    for event in applied:
        earlier = merged.get(event.remedy, event)
        event.fidelity = journal.worst(event.fidelity, earlier.fidelity, fidelity)
        event.say = event.say or earlier.say
        merged[event.remedy] = event
    ways = [name if event.value is True else f"{name}: {event.value}" for name, event in merged.items()]
    if ways:
        events.say(f"Memory ran out, so the batch was done again with {' and '.join(ways)}. The job goes on.")
    for event in merged.values():
        event.in_place, event.step = True, progress.steps
        event.say = " ".join(filter(None, [event.say, *remarks]))
        journal.write(event)
