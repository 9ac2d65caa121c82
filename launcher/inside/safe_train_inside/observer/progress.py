"""Where this process's training stands. Adapters write to `progress` and `training` as they see things.

An adapter leaves the phase as it is while an error passes, so that the last event says where it came from.
"""

import sys
import time

from .. import events
from ..protocol import Progress, Training
from . import cards, sources

_PAUSE = 2.0


def _memory_held() -> int:
    """By which a leak shows: on the card if it uses one, or else the most on the host. 0 if unknown."""
    torch, tf = sys.modules.get("torch"), sys.modules.get("tensorflow")
    try:
        if torch and torch.cuda.is_initialized():
            return int(torch.cuda.memory_allocated())
        if tf and tf.executing_eagerly() and tf.config.list_logical_devices("GPU"):
            return int(tf.config.experimental.get_memory_info("GPU:0")["current"])
        if sys.platform != "win32":
            import resource

            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
                1 if sys.platform == "darwin" else 1024
            )
    except Exception:  # an older framework
        pass
    return 0


class _Reporter:
    def __init__(self) -> None:
        self.progress, self.training = Progress(), Training()
        self._due, self._measure_at = 0.0, 1
        self.forked()

    def step(self, count: int = 1) -> None:
        """Counts updates of the weights. It is called at every one, so it is cheap."""
        progress = self.progress
        progress.steps += count
        if progress.steps >= self._measure_at:
            self._measure_at = 2 * progress.steps
            progress.began = progress.began or time.time()
            progress.memory = [*progress.memory, [progress.steps, _memory_held()]]
        if time.monotonic() >= self._due:
            self.report()

    def tick(self) -> None:
        """Reports a change, unless one has just been reported."""
        if time.monotonic() >= self._due:
            self.report()

    def forked(self) -> None:
        """What a fork inherits is its parent's to report."""
        self._sent = [dict(vars(self.progress)), dict(vars(self.training))]

    def report(self) -> None:
        """Sends what has changed. It is also called as the process ends."""
        self._due = time.monotonic() + _PAUSE
        sources.report()
        cards.report(trains=self.progress.steps > self._sent[0].get("steps", 0))
        for index, event in enumerate((self.progress, self.training)):
            if vars(event) != self._sent[index]:
                self._sent[index] = dict(vars(event))
                events.send(type(event)(**vars(event)))


_reporter = _Reporter()
progress, training = _reporter.progress, _reporter.training
step, tick, forked, report = _reporter.step, _reporter.tick, _reporter.forked, _reporter.report
