"""Chooses the next remedy for a job that is short of memory.

1. A remedy is used only if the ladder names it, and in the ladder's order.
2. Those that an earlier attempt showed to be needed are on from the start.
3. A remedy is taken for as long as it has more to give, and only then the next.
"""

from typing import Any, Optional, Sequence

from ..protocol import JobConfig


class Remedy:
    """What an adapter can do about a lack of memory."""

    name = ""  # as in a ladder

    def take(self, value: Any) -> bool:
        """Turns it on, or up. False if it has no more to give. `value` is the ladder's."""
        raise NotImplementedError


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
