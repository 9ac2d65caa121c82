"""What a smaller batch really did: to the failure, and to the experiment."""

import os
from collections.abc import Sequence
from dataclasses import replace

from launcher.inside.safe_train_inside.observer.sources import is_project
from launcher.inside.safe_train_inside.protocol import Died, Given, Training
from launcher.model.fidelity import CHANGED, EQUIVALENT, UNVERIFIED, Caveat
from launcher.model.job import Knob, Plan
from launcher.model.ladder import ACCUMULATION, BATCH_SIZE, Value
from launcher.model.run import Attempt
from launcher.model.settings import Settings
from launcher.remedies.micro_batches import slices
from launcher.remedies.remedy import Review, Situation
from launcher.settings.constants import LoaderArgument
from launcher.units import MIB, count, format_size

# PyTorch asks the card for blocks of this size on behalf of any small tensor.
_SMALL_BLOCK = 20 * MIB


def review_batch(settings: Settings, situation: Situation) -> Review | None:
    knob, attempts = situation.plan.knobs.get(BATCH_SIZE), situation.attempts
    if not knob or situation.in_evaluation:
        return None
    wanted = settings.knobs[BATCH_SIZE]
    rows = _unchanged_rows(knob, settings, attempts) or _unchanged_loader(knob, wanted, attempts[-1])
    allocation = "" if rows or wanted == 1 else _same_allocation(attempts[-3:])
    if allocation and all(_has_arrived(each) for each in attempts[-2:]):
        remark = f"Two smaller batches met the same allocation, so the batch is not the cause: {allocation}."
        reason = "it does not shrink the allocation that fails"
        return Review(remark, settings.without(reason, BATCH_SIZE, ACCUMULATION))
    if rows:
        remark = f"The batch size seems to be ignored: {rows}."
        reason = "the job seems to ignore it; name its place under `knobs:`"
    elif allocation:
        remark = (
            f"Two smaller batches met the same allocation, and were not seen to reach the job: {allocation}."
        )
        reason = "the job ignores it, or it does not shrink the allocation that fails"
    else:
        return None
    used = settings.fallbacks.get(BATCH_SIZE, 0)
    if used < len(knob.fallbacks):
        return Review(remark, replace(settings, fallbacks={**settings.fallbacks, BATCH_SIZE: used + 1}), True)
    return Review(remark, settings.without(reason, BATCH_SIZE, ACCUMULATION))


def _loaded_batches(attempt: Attempt) -> set[int | None]:
    return {each["sizes"].get(BATCH_SIZE) for event in attempt.events(Given) for each in event.loaders}


def _has_arrived(attempt: Attempt) -> bool:
    """Whether the model or a loader was seen to get the batch that was set, or a card's share of it."""
    batch = int(attempt.position.knobs.get(BATCH_SIZE, 0))
    seen = attempt.training.batch
    return seen <= batch if seen else batch in _loaded_batches(attempt)


def _unchanged_loader(knob: Knob, wanted: Value, attempt: Attempt) -> str:
    is_set_there = bool(knob.bindings) and isinstance(knob.bindings[0].place, LoaderArgument)
    loaded = _loaded_batches(attempt)
    return f"the loader was still given {knob.start}" * (
        is_set_there and knob.start in loaded and wanted not in loaded
    )


def _unchanged_rows(knob: Knob, settings: Settings, attempts: Sequence[Attempt]) -> str:
    first, last = attempts[0], attempts[-1]
    if any(sum(each["call"] == "fit" for each in event.loaders) > 1 for event in last.events(Given)):
        return ""  # the two may have failed in different fits
    if first.training.batch and last.training.batch and BATCH_SIZE not in first.position.knobs:
        same = first.training.batch == last.training.batch != settings.knobs[BATCH_SIZE]
        return f"the job still trains on {last.training.batch} examples at a time" * same
    # A layer may be as wide as the batch by chance, so the first failure must have had it too.
    leading = [each.figures.shape[0] * slices(each.position) for each in attempts if each.figures.shape]
    shape = last.figures.shape
    if shape and leading[1:] and settings.knobs[BATCH_SIZE] not in shape and set(leading) == {knob.start}:
        return f"the failing tensor still has {knob.start} rows"
    return ""


def _same_allocation(attempts: Sequence[Attempt]) -> str:
    """In words, if three batches have failed on it."""
    failures = {(each.figures.requested, each.figures.shape, failing_line(each)) for each in attempts}
    if len({each.position.knobs.get(BATCH_SIZE) for each in attempts}) < 3 or len(failures) > 1:
        return ""
    size, shape, line = failures.pop()
    if not size or (size in (_SMALL_BLOCK, 2 * MIB) and not shape):
        return ""
    tensor = f"a tensor of shape {list(shape)}" if shape else f"a request for {format_size(size)}"
    return f"{tensor} at {line}" if line else tensor


def failing_line(attempt: Attempt) -> str:
    """The innermost line of the project's own code."""
    frames = [frame for death in attempt.events(Died)[:1] for frame in death.frames]
    own = [frame for frame in frames if is_project(frame[0]) and not frame[0].startswith("<")]
    return f"{os.path.basename(own[-1][0])}:{own[-1][1]}" if own else ""


def judge_batch(typed: Training, attempt: Attempt, plan: Plan) -> list[Caveat]:
    """Compares what the attempts did, and never trusts what was set."""
    knobs, seen = attempt.position.knobs, attempt.training
    if ACCUMULATION not in knobs:
        return [
            Caveat(CHANGED, f"The effective batch was NOT kept{_fall(typed.examples or typed.batch, seen)}.")
        ]
    if not (seen.examples and seen.passes and seen.batch and typed.batch):
        text = (
            "The script's own gradient accumulation was raised to make up for the smaller batch. safe-train "
            "could not see the job's updates, so check their size and the learning rate."
        )
        return [Caveat(UNVERIFIED, text)]
    wanted = _typed_examples(typed, attempt, plan)
    if not kept_examples(typed, attempt, plan):
        text = f"The effective batch was NOT kept{_fall(wanted, seen)}. The accumulation did not follow."
        return [Caveat(CHANGED, text)]
    caveats = [
        Caveat(EQUIVALENT, f"The effective batch of {wanted} was kept, by the script's own accumulation.")
    ]
    if seen.batch_statistics:
        caveats += [
            Caveat(
                CHANGED,
                f"Batch statistics were taken over {seen.batch} examples, not {typed.batch}.",
            )
        ]
    if seen.averaged is False:
        caveats += [Caveat(CHANGED, "The script adds up its passes' losses, so its gradients were larger.")]
    elif seen.averaged is None:
        caveats += [Caveat(UNVERIFIED, "safe-train could not see whether the passes' losses are averaged.")]
    if None in (typed.learning_rate, seen.learning_rate):
        caveats += [Caveat(UNVERIFIED, "safe-train could not compare the learning rates of the attempts.")]
    return caveats


def kept_examples(typed: Training, attempt: Attempt, plan: Plan) -> bool:
    """Whether an update was seen to take as many examples as in the command as typed."""
    seen = attempt.training
    as_set = bool(typed.examples) or seen.passes == attempt.position.knobs[ACCUMULATION]
    return as_set and seen.examples == _typed_examples(typed, attempt, plan)


def _typed_examples(typed: Training, attempt: Attempt, plan: Plan) -> int:
    """A first attempt that failed before its first update has shown only its batch."""
    return typed.examples or (typed.batch or 0) * int(plan.knobs[ACCUMULATION].start or 1)


def _fall(before: int | None, seen: Training) -> str:
    has_fallen = before and seen.examples and seen.examples != before  # only the first training is seen
    return f": each update saw {count(seen.examples or 0, 'example')}, not {before}" if has_fallen else ""
