"""Chooses the next remedy for a job that is short of memory.

1. A remedy is used only if the ladder names it, and in the ladder's order.
2. Those that an earlier attempt showed to be needed are on from the start.
3. A remedy is taken for as long as it has more to give, and only then the next.
4. A step that has failed is undone before it is done again, and the remedies are reported only once it fits.
"""

from typing import Any, List, Optional, Sequence

from .. import events
from ..observer.progress import progress
from ..protocol import Applied, JobConfig, Undone


class Remedy:
    """What an adapter can do about a lack of memory."""

    name = ""  # as in a ladder

    def take(self, value: Any) -> bool:
        """Turns it on, or up. False if it has no more to give. `value` is the ladder's."""
        raise NotImplementedError


class Step:
    """Work that has run out of memory, and that its adapter can do again."""

    def run(self) -> Any:
        """With the remedies that have been taken."""
        raise NotImplementedError

    def undo(self, error: Exception) -> bool:
        """Takes back a run that has failed. False if it must not be run again, as after another error."""
        raise NotImplementedError

    def make_room(self) -> bool:
        """Frees what the job no longer needs. True if that is worth a run with no further remedy."""
        return False

    def applied(self) -> List[Applied]:
        """What the latest run has needed."""
        raise NotImplementedError


class GaveUp(Exception):
    """The job is to get its own error."""


class Rescue:
    def __init__(self, job_config: JobConfig, remedies: Sequence[Remedy]) -> None:
        self._job_config = job_config
        self._remedies = {remedy.name: remedy for remedy in remedies}

    def start(self) -> None:
        for name, value in self._job_config.settings.items():
            if name in self._remedies:
                self._remedies[name].take(value)

    def take_next(self) -> Optional[Remedy]:
        for name, value in [*self._job_config.settings.items(), *self._job_config.in_place]:
            if name in self._remedies and self._remedies[name].take(value):
                return self._remedies[name]
        return None

    def retry(self, step: Step, error: Exception) -> Any:
        """Returns what the step returns. Raises GaveUp."""
        while step.undo(error) and (step.make_room() or self.take_next()):
            events.send(Undone())
            try:
                result = step.run()
            except Exception as again:
                error = again
                continue
            for event in step.applied():
                report(event)
            return result
        raise GaveUp


def report(event: Applied) -> None:
    """Of a remedy that has been applied in place."""
    event.in_place, event.step = True, progress.steps
    events.say(f"Memory ran out, and the job goes on. {event.say}")
    events.send(event)
