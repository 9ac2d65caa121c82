"""Fewer workers for PyTorch's DataLoader. Each takes the machine's own memory."""

from launcher.model.failure import Kind
from launcher.model.ladder import LOADER_WORKERS, Change
from launcher.remedies import values
from launcher.remedies.own_knob import OwnKnob


class LoaderWorkers(OwnKnob):
    def __init__(self) -> None:
        super().__init__(LOADER_WORKERS)
        self.serves = frozenset({Kind.HOST_OOM})

    def read(self, text: str) -> Change:
        return values.percent(self.name, text) or values.count(self.name, text, ", a percentage or `halve`")
