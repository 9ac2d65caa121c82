"""What to try after a run that failed."""

import os
from collections.abc import Collection, Sequence

from launcher.decision.leaks import leak
from launcher.decision.trials import finished_trials
from launcher.inside.safe_train_inside.protocol import Progress
from launcher.model.failure import Kind
from launcher.model.job import Plan
from launcher.model.ladder import BATCH_SIZE, INPUT_SCALE, Ladder
from launcher.model.run import Attempt
from launcher.model.traces import Traces
from launcher.remedies.table import remedy


def finished_training(attempts: Sequence[Attempt], traces: Traces) -> list[str]:
    """Where the failure came after the training: that, and the files that the training left."""
    last = attempts[-1]
    if not any(each.trained for each in last.events(Progress)):
        return []
    saved = [path for path in traces.written_by(last.number) if traces.written[path].step][-3:]
    where = f"It saved {', '.join(saved)}." if saved else "It was not seen to save its model."
    return [f"The training had finished before the failure. {where}"]


def appended_files(traces: Traces) -> list[str]:
    mixed = [
        os.path.basename(path)
        for path, each in traces.written.items()
        if each.attempts[1:] and each.attempts[-1] in each.appended
    ]
    return [f"Several attempts added to {', '.join(mixed[:8])}, so some rows may be there twice."] * bool(
        mixed
    )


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


def next_steps(attempts: Sequence[Attempt], ladder: Ladder, plan: Plan, dropped: Collection[str]) -> str:
    last = attempts[-1]
    if what_led_here(attempts):
        return (
            "The change, or what the earlier attempt left on disk, may have caused the new error. "
            "See `min`, `multiple_of` and `retry_args` in the ladder's manual."
        )
    if last.kind and last.kind.retryable and finished_trials(last):
        return "Run the part that died by itself under safe-train, or make each a job with `queue add`."
    if leak(last):
        return "Look for tensors that are kept from step to step, such as `total += loss` without `.item()`."
    if last.kind is not Kind.GPU_OOM or last.outlook:
        return last.advice
    if last.phase == "evaluation" and last.steps:
        return "Evaluate or predict on a part of the data at a time, or with a smaller batch of its own."
    if BATCH_SIZE in dropped:
        return (
            "The setting that was lowered does not size the allocation that fails. Name the right one under "
            "`knobs:`, or make that tensor smaller."
        )
    if ladder.fidelity != "any":
        return "A card with more memory, or --fidelity any, which allows a smaller batch."
    knobs = [each.position.knobs for each in attempts if each.kind is Kind.GPU_OOM]
    sizes = {(each.get(BATCH_SIZE), *(v for n, v in each.items() if remedy(n).slices)) for each in knobs}
    if BATCH_SIZE in plan.missing and len(sizes) == 1:
        return plan.missing[BATCH_SIZE]
    steps = "a card with more memory, a smaller model or mixed precision"
    if INPUT_SCALE not in ladder.changed_knobs:
        steps += "; or, for images, --ladder vision, which also shrinks the input"
    if len(sizes) > 2 or last.position.knobs.get(BATCH_SIZE) == 1:
        return f"No smaller batch got the job further, so the model itself may not fit. Try {steps}."
    return f"Rungs with a smaller batch_size, {steps}."
