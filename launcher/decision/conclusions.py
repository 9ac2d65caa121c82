"""What a finished run's changes mean for the experiment, and what to try after a failed one."""

from collections.abc import Sequence

from launcher.inside.safe_train_inside.protocol import Note
from launcher.model.failure import Kind
from launcher.model.job import Plan
from launcher.model.ladder import ACCUMULATION, BATCH_SIZE, INPUT_SCALE, Ladder
from launcher.model.run import Attempt
from launcher.remedies.table import remedy


def effective_batch_kept(attempt: Attempt) -> bool:
    return BATCH_SIZE not in attempt.position.knobs or ACCUMULATION in attempt.position.knobs


def consequences(attempt: Attempt) -> list[str]:
    lines = [line for name in attempt.position.knobs for line in remedy(name).consequences(attempt)]
    return lines + [note.say for note in attempt.noted(Note) if note.say]


def what_led_here(attempts: Sequence[Attempt]) -> list[str]:
    """For a retry that met a new error: both errors, and the change between them."""
    last = attempts[-1]
    before = next((each for each in reversed(attempts[:-1]) if each.kind and each.kind.retryable), None)
    if not before or last.kind not in (Kind.OTHER, Kind.ENVIRONMENT):
        return []
    changes = [change for each in attempts[before.number :] for change in each.changes]
    return [
        f"Attempt {before.number} ({before.kind}): {_deciding_line(before)}",
        f"Changed in between: {'; '.join(changes) or 'nothing'}",
        f"Attempt {last.number} ({last.kind}): {_deciding_line(last)}",
    ]


def _deciding_line(attempt: Attempt) -> str:
    return attempt.evidence[0] if attempt.evidence else f"exit code {attempt.exit_code}"


def next_steps(attempts: Sequence[Attempt], ladder: Ladder, plan: Plan) -> str:
    last = attempts[-1]
    if what_led_here(attempts):
        return (
            "The change, or what the earlier attempt left on disk, may have caused the new error. "
            "See `min`, `multiple_of` and `retry_args` in the ladder's manual."
        )
    if last.kind is not Kind.GPU_OOM:
        return last.advice
    knobs = [each.position.knobs for each in attempts if each.kind is Kind.GPU_OOM]
    sizes = {(each.get(BATCH_SIZE), *(v for n, v in each.items() if remedy(n).condition)) for each in knobs}
    if BATCH_SIZE in plan.missing and len(sizes) == 1:
        return plan.missing[BATCH_SIZE]
    steps = "a card with more memory, a smaller model or mixed precision"
    if INPUT_SCALE not in ladder.changed_knobs:
        steps += "; or, for images, --ladder vision, which also shrinks the input"
    if len(sizes) > 2 or last.position.knobs.get(BATCH_SIZE) == 1:
        return f"No smaller batch got the job further, so the model itself may not fit. Try {steps}."
    return f"Rungs with a smaller batch_size, {steps}."
