"""More of the card for JAX, which by itself stops at 75%."""

from launcher.model.failure import Kind
from launcher.model.ladder import MEMORY_FRACTION, Change, Value
from launcher.model.run import Attempt
from launcher.model.settings import Settings
from launcher.remedies import values
from launcher.remedies.in_job import InJob
from launcher.remedies.remedy import NoChange, Situation
from launcher.units import MIB

_DEFAULT = 0.75
_OUTSIDE = 1024 * MIB  # for the CUDA context, cuDNN and cuBLAS
_LEAST_GAIN = 0.03


class JaxPool(InJob):
    name = "jax_pool"
    serves = frozenset({Kind.GPU_OOM})
    in_place = False
    condition = "for JAX"
    phases = (*InJob.phases, "evaluation")
    words = "giving JAX a larger share of the card"

    def read(self, text: str) -> Change:
        return values.share(self.name, text, "the card")

    def step(self, change: Change, settings: Settings, situation: Situation) -> dict[str, Value]:
        share, now = float(change.value), float(settings.knobs.get(self.name, _DEFAULT))
        for last in situation.attempts[-1:]:
            now = self.offer(last).now or now
            if MEMORY_FRACTION in settings.knobs:
                raise NoChange("cuDNN needs the room outside the pool")
            rooms = [((card.room or card.total) - _OUTSIDE) / card.total for card in last.cards if card.total]
            share = min([share, *(int(room * 100) / 100 for room in rooms)])
        if share < now + _LEAST_GAIN:
            raise NoChange(f"JAX has {now:.0%} of the card, and could get little more")
        return {self.name: share}

    def seems_to_apply(self, attempt: Attempt) -> bool:
        return attempt.watched is None and any("jax" in line.lower() for line in attempt.evidence)
