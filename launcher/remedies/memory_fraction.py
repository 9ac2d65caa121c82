"""A smaller pool for the framework, which leaves cuDNN room outside it."""

from launcher.inside.safe_train_inside.protocol import Training
from launcher.model.failure import Kind
from launcher.model.fidelity import EXACT, Caveat
from launcher.model.job import Plan
from launcher.model.ladder import MEMORY_FRACTION, Change, Value
from launcher.model.run import Attempt
from launcher.model.settings import Settings
from launcher.remedies import values
from launcher.remedies.remedy import NoChange, PassedOver, Remedy, Situation


class MemoryFraction(Remedy):
    name = MEMORY_FRACTION
    serves = frozenset({Kind.GPU_INIT})
    bound, neutral, fidelity = False, True, EXACT

    def read(self, text: str) -> Change:
        return values.share(self.name, text, "the card")

    def step(self, change: Change, settings: Settings, situation: Situation) -> dict[str, Value]:
        limit = float(settings.knobs.get(self.name, 1))
        for last in situation.attempts[-1:]:
            if last.kind is Kind.GPU_OOM:
                raise NoChange("a smaller fraction would make it worse")
            # It could use its pool, or else what was free.
            pool = last.figures.pool
            limit = min([limit, *((pool or c.room or c.total) / c.total for c in last.cards if c.total)])
        fraction = round(float(values.wanted(change, 1, limit)), 4)
        if fraction >= limit:
            raise PassedOver(f"the job could use only {limit:.0%} of the card as it was")
        if change.how != "set" and fraction < values.SMALLEST_SHARE:
            raise NoChange("the fraction can go no lower")
        return {self.name: fraction}

    def caveats(self, typed: Training, attempt: Attempt, plan: Plan) -> list[Caveat]:
        share = attempt.position.knobs[self.name]
        return [
            Caveat(EXACT, f"The framework was held to {share:.0%} of the card, which left cuDNN its room.")
        ]
