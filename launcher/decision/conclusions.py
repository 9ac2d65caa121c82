"""What there is to say at the end of a run: what went wrong, why it is not exact, and what to try."""

import os
import re
import shlex
from collections.abc import Collection, Iterator, Sequence

from launcher.decision.leaks import leak
from launcher.decision.pace import TOO_SLOW
from launcher.decision.steps import extras_fidelity
from launcher.diagnosis.position import leading
from launcher.diagnosis.processes import Processes, died_trainings, lost_trainings
from launcher.inside.safe_train_inside.protocol import (
    Applied,
    Declined,
    Died,
    Offer,
    Progress,
    Trained,
    Unavailable,
)
from launcher.model.failure import Kind
from launcher.model.fidelity import EXACT, worst
from launcher.model.job import Plan
from launcher.model.ladder import BATCH_SIZE, INPUT_SCALE, UNIFIED_MEMORY, Ladder
from launcher.model.run import Attempt
from launcher.model.traces import Traces
from launcher.record.secrets import mask_command
from launcher.remedies.table import remedy

_MOST_NAMED = 3
# TensorFlow's first line may only say that a graph has failed.
_ROOT_ERROR = re.compile(r"^\s*(?:\(0\) [^:]+: +|(?=OOM when))(.+)", re.MULTILINE)
# By the start of the framework's name: for a training, and for an evaluation.
_CURES = {
    "pytorch": ("mixed precision (`torch.autocast`)", ", under `torch.no_grad()`"),
    "keras": ("mixed precision (`keras.mixed_precision`)", ""),
    "tensorflow": ("mixed precision (`tf.keras.mixed_precision`)", ""),
}


def finished_training(last: Attempt, models: Sequence[str]) -> list[str]:
    """Where the failure came after the training: that, and the models that it left."""
    if not any(each.trained for each in last.events(Progress)):
        return []
    where = (
        f"It saved {', '.join(models[-_MOST_NAMED:])}." if models else "It was not seen to save its model."
    )
    return [f"The training had finished before the failure. {where}"]


def appended_files(traces: Traces) -> list[str]:
    mixed = [
        os.path.basename(path)
        for path, each in traces.written.items()
        if each.attempts[1:] and each.attempts[-1] in each.appended
    ]
    return [f"Several attempts added to {_listed(mixed)}, so some rows may be there twice."] * bool(mixed)


def trainings(attempt: Attempt) -> Iterator[str]:
    """For a command with several: which died and of what, and which needed a rescue."""
    ended, dead = attempt.events(Trained), died_trainings(attempt)
    # Each rank reports the same one.
    ended = [each for each in ended if not each.rank]
    dead = [each for each in dead if not each.rank]
    if dead and len(ended) > 1:
        message = next(iter(_ROOT_ERROR.findall(dead[0].message)), dead[0].message.strip())
        cause = f"{dead[0].error.rpartition('.')[2]}: {message}".splitlines()[0].rstrip(": .")
        which = _listed([str(each.number) for each in dead])
        yield f"{len(dead)} of {len(ended)} trainings died (number {which}). {cause}."
    rescued = [each for each in ended if each.remedies and not each.error]
    if rescued and len(ended) > 1:
        ways = _listed([*dict.fromkeys(name.replace("_", " ") for each in rescued for name in each.remedies)])
        which = _listed([str(each.number) for each in rescued])
        yield f"{len(rescued)} of {len(ended)} trainings finished with a rescue (number {which}): {ways}."
    deaths = attempt.events(Died)
    parents = {each.parent for each in deaths}
    names = [
        f"`{shlex.join(mask_command([os.path.basename(each.program) or 'python', *each.arguments]))}` "
        f"died of {each.error}"
        for each in deaths
        if each.process not in parents
    ]
    # A failed command's own exit code tells of it, unless other trainings hide which one it was.
    if names and (not attempt.exit_code or Processes(attempt).finished_others()):
        yield f"{_listed(names)}."


def left_undone(attempts: Sequence[Attempt]) -> str:
    """For a retry that has exited with 0. A worker may have written off the trials that it lost."""
    *earlier, last = attempts
    idle = last.watched and not (last.steps or last.events(Trained))
    said = [next(trainings(each), "") for each in earlier if idle and lost_trainings(each)]
    return f"The script trained nothing after the restart. {said[-1]}".strip() if said else ""


def fell_short(attempt: Attempt, ladder: Ladder) -> bool:
    """Whether it took a remedy that is not exact."""
    taken = [remedy(name).fidelity for name in attempt.position.knobs]
    taken += [extras_fidelity(ladder.rungs[number - 1]) for number in attempt.position.rungs]
    return worst([*taken, *(each.fidelity for each in attempt.events(Applied))]) != EXACT


def why_not_exact(attempts: Sequence[Attempt]) -> list[str]:
    """For a run that has given up, or has gone on to a remedy which is not exact."""
    failures = [each for each in attempts if each.kind in (Kind.GPU_OOM, Kind.GPU_INIT) or each.recoveries]
    if not failures or any(each.outlook for each in attempts) or leak(attempts[-1]):
        return []
    refusals = [each.refusal for at in failures for each in at.events(Offer) if each.refusal]
    refusals += [each.text for at in attempts for each in at.events(Declined)]
    missing = [_lowered(text) for text in unavailable(failures)]
    if _was_too_slow(attempts):
        reasons = [f"{TOO_SLOW} for --finish-within"]
    elif not failures[0].watched:
        reasons = ["safe-train's code was not loaded into the job"]
    elif any(each.fidelity == EXACT for at in failures for each in at.events(Applied)):
        reasons = ["what could be done was not enough", *missing, *refusals]
    else:
        reasons = [*missing, *refusals] or ["none was on offer for this job"]
    reasons = [*dict.fromkeys(each.rstrip(".") for each in reasons)][:_MOST_NAMED]
    return [f"No exact rescue served: {'; '.join(reasons)}."]


def unavailable(attempts: Sequence[Attempt]) -> list[str]:
    events = (each for attempt in attempts for each in attempt.events(Unavailable))
    return [*dict.fromkeys(map(str, events))]


def way_to_exact(attempts: Sequence[Attempt]) -> str:
    """For a run that has finished with a remedy which is not exact."""
    slowly = "raise --finish-within or " * _was_too_slow(attempts)
    return f"For the experiment as typed, {slowly}use a card with more memory."


def _was_too_slow(attempts: Sequence[Attempt]) -> bool:
    return any(each.position.dropped.get(UNIFIED_MEMORY) == TOO_SLOW for each in attempts)


def what_led_here(attempts: Sequence[Attempt]) -> list[str]:
    """For a retry that met a new error: the change before it."""
    before = next((each for each in reversed(attempts[:-1]) if each.kind and each.kind.retryable), None)
    if not before or attempts[-1].kind not in (Kind.OTHER, Kind.ENVIRONMENT):
        return []
    changes = [change for each in attempts[before.number :] for change in each.changes]
    return [
        f"This error is new since attempt {before.number}. Changed since: {'; '.join(changes) or 'nothing'}."
    ]


def next_steps(attempts: Sequence[Attempt], ladder: Ladder, plan: Plan, dropped: Collection[str]) -> str:
    last = attempts[-1]
    framework = leading(last).framework.lower()
    cure, in_evaluation = next(
        (v for k, v in _CURES.items() if framework.startswith(k)), ("mixed precision", "")
    )
    if what_led_here(attempts):
        return (
            "The change, or what the earlier attempt left on disk, may have caused the new error. "
            "See `min`, `multiple_of` and `retry_args` in the ladder's manual."
        )
    if last.kind and last.kind.retryable and Processes(last).finished_others():
        return "Run the part that died by itself under safe-train, or make each a job with `queue add`."
    if "each step" in leak(last):
        return "Look for tensors that are kept from step to step, such as `total += loss` without `.item()`."
    if leak(last):
        return "Keep only the scores of earlier models, or train each in a command of its own."
    if last.kind is not Kind.GPU_OOM or last.outlook:
        return last.advice
    if last.phase == "evaluation" and last.steps:
        return f"Evaluate or predict on a part of the data at a time{in_evaluation}."
    if BATCH_SIZE in dropped:
        return "The batch size is not what fills the card. Make that tensor smaller, or use a larger card."
    if ladder.fidelity != "any" and not _is_smallest(last, plan):
        return "A card with more memory, or --fidelity any, which allows a smaller batch."
    knobs = [each.position.knobs for each in attempts if each.kind is Kind.GPU_OOM]
    sizes = {(each.get(BATCH_SIZE), *(v for n, v in each.items() if remedy(n).slices)) for each in knobs}
    if BATCH_SIZE in plan.missing and len(sizes) == 1:
        return plan.missing[BATCH_SIZE]
    steps = f"card with more memory, a smaller model or {cure}"
    if INPUT_SCALE not in ladder.changed_knobs:
        steps += "; or, for images, --ladder vision, which shrinks them"
    return f"A {steps}." if _is_smallest(last, plan) or len(sizes) > 2 else f"A smaller batch, a {steps}."


def _is_smallest(attempt: Attempt, plan: Plan) -> bool:
    knob = plan.knobs.get(BATCH_SIZE)
    batch = attempt.position.knobs.get(BATCH_SIZE) or (knob and knob.start) or attempt.training.batch
    least = max((knob and knob.min) or 1, 2 if attempt.training.batch_statistics else 1)
    return isinstance(batch, int) and batch <= least


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED} more" * (
        len(names) > _MOST_NAMED
    )


def _lowered(title: str) -> str:
    return title[:1].lower() + title[1:]
