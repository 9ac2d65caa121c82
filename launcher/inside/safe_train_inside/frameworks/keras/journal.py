"""Tells the launcher, and the user, what each remedy does. An event is sent only when it has changed."""

import contextlib
from typing import Any, Dict, Iterator, List, Optional, Sequence, Set, Tuple

from ... import events
from ...protocol import FIDELITIES, Applied, Declined, Offer

REMEDIES = RECOMPUTE, MICRO_BATCHES, INFERENCE_SLICES = "recompute", "micro_batches", "inference_slices"
_CIRCUMSTANCES = ("batch", "in_place", "step", "process", "rank", "time")

_latest: Dict[Tuple[str, str], Any] = {}  # by the remedy, and the phase or "offer"
_said: Set[str] = set()
_held: List[List[Any]] = []


def phase_of(kind: str) -> str:
    return "training" if kind == "train" else "evaluation"


def worst(*fidelities: str) -> str:
    return max(fidelities, key=FIDELITIES.index)


def applied(
    remedy: str,
    kind: str,
    value: Any = True,
    fidelity: str = "exact",
    remarks: Sequence[str] = (),
    batch: Optional[int] = None,
) -> None:
    phase, say = phase_of(kind), " ".join(remarks)
    write(Applied(remedy=remedy, value=value, fidelity=fidelity, phase=phase, batch=batch, say=say))


def declined(remedy: str, kind: str, reason: str) -> None:
    step = "A call of the model" if kind == "call" else f"Keras's {kind} step"
    say = f"Nothing was recomputed: {reason}." if remedy == RECOMPUTE else f"{step} was not split: {reason}."
    write(Declined(remedy=remedy, text=reason, phase=phase_of(kind), say=say))


def offer(remedy: str, refusal: str = "", fidelity: str = "exact", most: Optional[int] = None) -> None:
    write(Offer(remedy=remedy, refusal=refusal, fidelity=fidelity, most=most))


def repeat(remedy: str, kind: str) -> None:
    """The launcher goes by the last event, which must be about the step that has failed."""
    event = _latest.get((remedy, phase_of(kind)))
    if event:
        events.send(event)


@contextlib.contextmanager
def held() -> Iterator[List[Any]]:
    """Yields a list that gets the events, since a remedy that is only being tried may come to nothing."""
    _held.append([])
    try:
        yield _held[-1]
    finally:
        _held.pop()


def is_trying() -> bool:
    return bool(_held)


def write(event: Any) -> None:
    if _held and not isinstance(event, Offer):
        _held[-1].append(event)
        return
    topic = (event.remedy, getattr(event, "phase", "offer"))
    # A step is traced again for a smaller last batch, which is no news.
    if topic in _latest and _gist(event) == _gist(_latest[topic]) and not getattr(event, "in_place", False):
        return
    _latest[topic] = event
    if event.say and event.say not in _said:
        _said.add(event.say)
        events.say(event.say)
    events.send(event)


def _gist(event: Any) -> Dict[str, Any]:
    return {name: value for name, value in vars(event).items() if name not in _CIRCUMSTANCES}
