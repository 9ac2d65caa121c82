"""Smaller images."""

from launcher.inside.safe_train_inside.protocol import Training
from launcher.model.failure import Figures
from launcher.model.fidelity import CHANGED, Caveat
from launcher.model.job import Plan
from launcher.model.ladder import INPUT_SCALE, Change, Value
from launcher.model.run import Attempt
from launcher.model.settings import Settings
from launcher.remedies import values
from launcher.remedies.remedy import NoChange, PassedOver, Remedy, Situation
from launcher.settings.amounts import rewrites


class InputScale(Remedy):
    name = INPUT_SCALE

    def read(self, text: str) -> Change:
        return values.share(self.name, text, "the original size")

    def step(self, change: Change, settings: Settings, situation: Situation) -> dict[str, Value]:
        knob = situation.knob(self.name)
        current = float(settings.knobs.get(self.name) or knob.start or 1)
        factor = float(values.wanted(change, knob.start, current))
        if factor > current:
            raise PassedOver("it would enlarge the input")
        factor = round(factor, 6)
        if factor < values.SMALLEST_SHARE / 10 or rewrites(knob, factor) == rewrites(knob, current):
            raise NoChange("the input can be no smaller")
        return {self.name: factor}

    def memory_left(self, failed: Settings, new: Settings, figures: Figures, plan: Plan) -> float:
        # A volume grows with the cube of its side.
        return (float(new.knobs[self.name]) / float(failed.knobs.get(self.name, 1))) ** 3

    def caveats(self, typed: Training, attempt: Attempt, plan: Plan) -> list[Caveat]:
        return [Caveat(CHANGED, f"The input was scaled by {attempt.position.knobs[self.name]}.")]
