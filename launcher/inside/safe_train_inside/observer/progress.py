"""Where this process's training stands. Adapters write to `progress` and `training` as they see things.

An adapter leaves the phase as it is while an error passes, so that the last event says where it came from.
"""

import time

from .. import events
from ..protocol import Progress, Training
from . import cards, memory, sources

_PAUSE = 2.0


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
            progress.memory = [*progress.memory, [progress.steps, memory.held()]]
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
