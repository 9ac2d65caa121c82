"""Whether the last change took effect."""

from collections.abc import Sequence
from dataclasses import replace

from launcher.decision.settings import Settings
from launcher.diagnosis.kinds import Kind
from launcher.knobs.model import Plan
from launcher.ladder.model import ACCUMULATION, BATCH_SIZE, MICRO_BATCHES
from launcher.record.model import Attempt

_UNKNOWN_BATCH = 1024


def without(settings: Settings, knob: str, reason: str) -> Settings:
    gone = (knob, ACCUMULATION) if knob == BATCH_SIZE else (knob,)
    knobs = {name: value for name, value in settings.knobs.items() if name not in gone}
    return replace(settings, knobs=knobs, dropped={**settings.dropped, knob: reason})


def ignored_batch(attempts: Sequence[Attempt], plan: Plan) -> int | None:
    """The original batch, if the failing tensor still has it though the batch was lowered.

    A layer may be as wide as the batch by chance, so the first failure must have had it too.
    """
    knob, last = plan.knobs.get(BATCH_SIZE), attempts[-1]
    if not knob or not isinstance(knob.start, int) or BATCH_SIZE not in last.position.knobs:
        return None
    leading = [
        attempt.figures.shape[0] * int(attempt.position.knobs.get(MICRO_BATCHES, 1))
        for attempt in attempts
        if attempt.figures.shape
    ]
    if not last.figures.shape or len(leading) < 2 or last.position.knobs[BATCH_SIZE] in last.figures.shape:
        return None
    return knob.start if set(leading) == {knob.start} else None


def unsplit_reason(attempt: Attempt) -> str | None:
    """Why the attempt's `micro_batches` did nothing, if so."""
    if MICRO_BATCHES not in attempt.position.knobs:
        return None
    steps = [note for note in attempt.notes if note.get("topic") in ("split", "declined")]
    if steps and steps[-1]["topic"] == "declined":
        return str(steps[-1].get("text", "Keras's step could not be split"))
    if not steps and attempt.kind is Kind.GPU_OOM:
        return "no Keras step was split before the failure"
    return None


def slices_are_spent(attempts: Sequence[Attempt]) -> bool:
    """Whether more slices met the very same allocation again, which therefore does not shrink with them."""
    if len(attempts) < 2:
        return False
    before, last = attempts[-2:]
    counts = [int(each.position.knobs.get(MICRO_BATCHES, 1)) for each in (before, last)]
    asked = [(each.figures.requested, each.figures.shape) for each in (before, last)]
    return 1 < counts[0] < counts[1] and asked[0] == asked[1] and last.figures.requested is not None


def most_slices(attempt: Attempt, plan: Plan) -> int:
    in_keras = attempt.figures.in_keras
    if not (plan.uses_keras if in_keras is None else in_keras):
        return 1
    # The batch that Keras reported is surer than the one found in the source.
    batches = [note["batch"] for note in attempt.notes if isinstance(note.get("batch"), int)]
    knob = plan.knobs.get(BATCH_SIZE)
    found = attempt.position.knobs.get(BATCH_SIZE, knob.start if knob else None)
    return max(batches, default=found if isinstance(found, int) else _UNKNOWN_BATCH)
