"""Where this process's training stands. Adapters write to `progress` and `training` as they see things.

An adapter leaves the phase as it is while an error passes, so that the last event says where it came from.
"""

import time

from .. import events
from ..protocol import Progress, Training
from . import cards, memory, sources

_PAUSE = 2.0

progress = Progress()
training = Training()
_due = 0.0
_measure_at = 1
_sent = [dict(vars(progress)), dict(vars(training))]


def step(count: int = 1) -> None:
    """Counts updates of the weights. It is called at every one, so it is cheap."""
    global _measure_at
    progress.steps += count
    if progress.steps >= _measure_at:
        _measure_at = 2 * progress.steps
        progress.began = progress.began or time.time()
        progress.memory = [*progress.memory, [progress.steps, memory.held()]]
    if time.monotonic() >= _due:
        report()


def tick() -> None:
    """Reports a change, unless one has just been reported."""
    if time.monotonic() >= _due:
        report()


def forked() -> None:
    """What a fork inherits is its parent's to report."""
    _sent[:] = [dict(vars(progress)), dict(vars(training))]


def report() -> None:
    """Sends what has changed. It is also called as the process ends."""
    global _due
    _due = time.monotonic() + _PAUSE
    sources.report()
    cards.report(trains=progress.steps > _sent[0].get("steps", 0))
    for index, event in enumerate((progress, training)):
        if vars(event) != _sent[index]:
            _sent[index] = dict(vars(event))
            events.send(type(event)(**vars(event)))
