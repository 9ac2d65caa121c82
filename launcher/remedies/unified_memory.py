"""A pool larger than the card, which the driver pages to the host."""

from launcher.model.failure import Kind
from launcher.model.ladder import UNIFIED_MEMORY, Change, Value
from launcher.model.run import Attempt
from launcher.model.settings import Settings
from launcher.remedies.in_job import InJob
from launcher.remedies.remedy import NoChange, Situation
from launcher.units import parse_number

_MOST = 100


class UnifiedMemory(InJob):
    name = UNIFIED_MEMORY
    serves = frozenset({Kind.GPU_OOM})
    condition = "for PyTorch, and for TensorFlow and JAX on Linux"
    words = "keeping what does not fit on the card in the machine's own memory"
    phases = (*InJob.phases, "evaluation")

    def read(self, text: str) -> Change:
        times = parse_number(text)
        if times is None or not 1 < times <= _MOST:
            raise ValueError(
                f"`{self.name}` is how many times the card's memory the job may use, above 1 and at most "
                f"{_MOST}, not `{text}`. Write it like 3."
            )
        return Change("set", times)

    def step(self, change: Change, settings: Settings, situation: Situation) -> dict[str, Value]:
        if float(settings.knobs.get(self.name, 1)) >= float(change.value):
            raise NoChange(f"{self.name} is on already")
        for last in situation.attempts[-1:]:
            if not any(card.total for card in last.cards):
                raise NoChange("the job has no card of a known size")
            # Such a job may have started TensorFlow as well, for its logs or its data.
            if any("CUDA out of memory" in line for line in last.evidence):
                raise NoChange("PyTorch needs no restart for it")
            self.offer(last)
            if not all(card.pages for card in last.cards):
                raise NoChange("the driver pages only on Linux, with a card from 2016 or later")
        return {self.name: change.value}

    def seems_to_apply(self, attempt: Attempt) -> bool:
        marks = ("jax", "ResourceExhaustedError", "_bfc")
        return attempt.watched is None and any(mark in line for line in attempt.evidence for mark in marks)
