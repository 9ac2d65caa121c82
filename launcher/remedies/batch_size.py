"""A smaller batch, with more of the script's own gradient accumulation where it has that."""

from math import lcm

from launcher.inside.safe_train_inside.protocol import Training
from launcher.model.failure import Figures, Kind
from launcher.model.fidelity import CHANGED, EQUIVALENT, UNVERIFIED, Caveat
from launcher.model.job import Knob, Plan
from launcher.model.ladder import ACCUMULATION, BATCH_SIZE, EVALUATION_BATCH, Change, Value
from launcher.model.run import Attempt
from launcher.model.settings import Settings
from launcher.remedies import values
from launcher.remedies.batch_effects import judge_batch, review_batch
from launcher.remedies.micro_batches import growth
from launcher.remedies.remedy import NoChange, PassedOver, Remedy, Review, Situation
from launcher.settings.amounts import round_down


class BatchSize(Remedy):
    name = BATCH_SIZE
    serves = Remedy.serves | {Kind.HOST_OOM}
    neutral = True

    def read(self, text: str) -> Change:
        also = ", a percentage such as 50% or `halve`"
        return values.percent(self.name, text) or values.count(self.name, text, also)

    def step(self, change: Change, settings: Settings, situation: Situation) -> dict[str, Value]:
        if _is_for_evaluation(settings, situation):
            return EvaluationBatch().step(change, settings, situation)
        if situation.in_evaluation and EVALUATION_BATCH in situation.plan.missing:
            raise NoChange(situation.plan.missing[EVALUATION_BATCH])
        knob = situation.knob(self.name)
        current = settings.knobs.get(self.name, knob.start)
        step = lcm(knob.multiple_of or 1, situation.gpus if knob.spans_gpus else 1)
        least, why = int(knob.min or 1), "that is its `min`" if knob.min else ""
        if situation.seen.batch_statistics and least < (
            pairs := 2 * (situation.gpus if knob.spans_gpus else 1)
        ):
            least, why = pairs, "the model takes statistics over the batch, and one example has none"
        batch = _lowered(change, knob, current, least, step)
        knobs: dict[str, Value] = {self.name: batch}
        accumulation = situation.plan.knobs.get(ACCUMULATION)
        if accumulation and isinstance(knob.start, int) and isinstance(accumulation.start, int):
            effective = knob.start * accumulation.start
            sizes = range(min(batch, effective) // step * step, least - 1, -step)
            batch = next((size for size in sizes if effective % size == 0), knob.start)
            knobs = {self.name: batch, ACCUMULATION: effective // batch}
            if sizes and effective % sizes[0]:
                why = f"no smaller one that is allowed divides the effective batch of {effective}"
        if isinstance(current, int | float) and batch >= current:
            why = why or (f"it must be a multiple of {step}" if step > 1 else "")
            raise NoChange(f"the batch can go no lower than {current}: {why}".rstrip(": "))
        return knobs

    def review(self, settings: Settings, situation: Situation) -> Review | None:
        return review_batch(settings, situation)

    def memory_left(self, failed: Settings, new: Settings, figures: Figures, plan: Plan) -> float:
        before = failed.knobs.get(self.name, plan.knobs[self.name].start)
        return (int(new.knobs[self.name]) / int(before)) ** growth(failed, figures, plan) if before else 0

    def promise(self, settings: Settings, situation: Situation) -> str:
        statistics = situation.seen.batch_statistics
        if ACCUMULATION not in settings.knobs or statistics:
            return CHANGED
        return UNVERIFIED if statistics is None and situation.attempts else EQUIVALENT

    def caveats(self, typed: Training, attempt: Attempt, plan: Plan) -> list[Caveat]:
        return judge_batch(typed, attempt, plan)


class EvaluationBatch(Remedy):
    """No ladder names it. It takes a batch_size rung's step when it is the evaluation that failed."""

    name = EVALUATION_BATCH
    fidelity, neutral = EQUIVALENT, True

    def read(self, text: str) -> Change:
        return BatchSize().read(text)

    def step(self, change: Change, settings: Settings, situation: Situation) -> dict[str, Value]:
        knob = situation.knob(self.name)
        current = settings.knobs.get(self.name, knob.start)
        batch = _lowered(change, knob, current, int(knob.min or 1), knob.multiple_of or 1)
        if isinstance(current, int | float) and batch >= current:
            raise NoChange(f"the evaluation's batch can go no lower than {current}")
        return {self.name: batch}

    def caveats(self, typed: Training, attempt: Attempt, plan: Plan) -> list[Caveat]:
        before, after = typed.batch, attempt.training.batch
        if before and after and before != after and BATCH_SIZE not in attempt.position.knobs:
            return [
                Caveat(CHANGED, f"The training shares the evaluation's batch: it saw {after}, not {before}.")
            ]
        text = "The evaluation's own batch was lowered. A score that is averaged over batches may differ."
        return [Caveat(self.fidelity, text)]


def _is_for_evaluation(settings: Settings, situation: Situation) -> bool:
    knob = situation.plan.knobs.get(EVALUATION_BATCH)
    if knob is None:
        return False
    current = int(settings.knobs.get(EVALUATION_BATCH, knob.start) or 1)
    if not situation.attempts:
        return int(situation.learned.get(EVALUATION_BATCH, current)) < current
    ignored = (situation.attempts[-1].training.evaluation_batch or 0) > current
    return situation.in_evaluation and not (ignored and EVALUATION_BATCH in settings.knobs)


def _lowered(change: Change, knob: Knob, current: Value | None, least: int, step: int) -> int:
    wanted = float(values.wanted(change, knob.start, current))
    if isinstance(current, int | float) and wanted > current:
        raise PassedOver("it would raise the batch")
    if wanted == current:
        raise NoChange(f"the batch is {current} already")
    return round_down(wanted, least, step)
