"""A smaller batch, with more of the script's own gradient accumulation where it has that."""

from dataclasses import replace
from math import lcm

from launcher.model.failure import Figures, Kind
from launcher.model.job import Plan
from launcher.model.ladder import ACCUMULATION, BATCH_SIZE, Change, Value
from launcher.model.run import Attempt
from launcher.model.settings import Settings
from launcher.remedies import values
from launcher.remedies.micro_batches import growth, slices
from launcher.remedies.remedy import NoChange, PassedOver, Remedy, Review, Situation
from launcher.settings.amounts import round_down


class BatchSize(Remedy):
    name = BATCH_SIZE
    serves = Remedy.serves | {Kind.HOST_OOM}
    neutral = True

    def read(self, text: str) -> Change:
        return values.percent(self.name, text) or values.count(
            self.name, text, ", a percentage such as 50% or `halve`"
        )

    def step(self, change: Change, settings: Settings, situation: Situation) -> dict[str, Value]:
        knob = situation.knob(self.name)
        current = settings.knobs.get(self.name, knob.start)
        wanted = float(values.wanted(change, knob.start, current))
        if isinstance(current, int | float) and wanted > current:
            raise PassedOver("it would raise the batch")
        step = lcm(knob.multiple_of or 1, situation.gpus if knob.spans_gpus else 1)
        batch = round_down(wanted, knob.min or 1, step)
        knobs: dict[str, Value] = {self.name: batch}
        accumulation = situation.plan.knobs.get(ACCUMULATION)
        if accumulation and isinstance(knob.start, int) and isinstance(accumulation.start, int):
            effective = knob.start * accumulation.start
            sizes = range(min(batch, effective) // step * step, int(knob.min or 1) - 1, -step)
            batch = next((size for size in sizes if effective % size == 0), knob.start)
            knobs = {self.name: batch, ACCUMULATION: effective // batch}
        if isinstance(current, int | float) and batch >= current:
            raise NoChange(f"the batch can go no lower than {current}")
        return knobs

    def review(self, settings: Settings, situation: Situation) -> Review | None:
        """A layer may be as wide as the batch by chance, so the first failure must have had it too."""
        knob, shape = situation.plan.knobs.get(self.name), situation.attempts[-1].figures.shape
        leading = [a.figures.shape[0] * slices(a.position) for a in situation.attempts if a.figures.shape]
        if (
            not (knob and shape and leading[1:])
            or settings.knobs[self.name] in shape
            or set(leading) != {knob.start}
        ):
            return None
        remark = f"The batch size seems to be ignored: the failing tensor still has {knob.start} rows."
        used = settings.fallbacks.get(self.name, 0)
        if used < len(knob.fallbacks):
            return Review(
                remark, replace(settings, fallbacks={**settings.fallbacks, self.name: used + 1}), True
            )
        reason = "the job seems to ignore it; name its place under `knobs:`"
        return Review(remark, settings.without(reason, self.name, ACCUMULATION))

    def memory_left(self, failed: Settings, new: Settings, figures: Figures, plan: Plan) -> float:
        before = failed.knobs.get(self.name, plan.knobs[self.name].start)
        return (int(new.knobs[self.name]) / int(before)) ** growth(failed, figures, plan) if before else 0

    def consequences(self, attempt: Attempt) -> list[str]:
        if ACCUMULATION in attempt.position.knobs:
            return [
                "The effective batch was kept, by the script's own gradient accumulation. "
                "If the script adds up its steps and does not average them, "
                "its loss and gradients are larger."
            ]
        return [
            "The effective batch was NOT kept. The learning rate is as it was, schedules counted in steps "
            "run faster, and a fixed steps_per_epoch sees less data."
        ]
