"""What a signal means to a run, on any system."""

import queue
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple


class Meaning(Enum):
    INTERRUPT = auto()  # the job may handle it and go on, but no retry follows
    TERMINATE = auto()  # the job has stop_grace to save its work
    HANGUP = auto()  # the terminal is gone, which the job may survive
    MESSAGE = auto()  # only the job knows what it means
    RESIZE = auto()


class Received(NamedTuple):
    number: int
    meaning: Meaning
    to_group: bool = False  # the job was sent it too, as it is with Ctrl-C


class Inbox:
    """Signal numbers on their way to the main loop. Handlers and other threads may `put`."""

    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[int | None] = queue.SimpleQueue()

    def put(self, number: int | None) -> None:
        """None only wakes the loop."""
        self._queue.put(number)

    def take(self, seconds: float) -> list[int]:
        """Waits for anything to come, then takes all there is."""
        # Up to Python 3.12, a timed `get` can wait for ever, unless the queue was just found empty.
        entries = self._drain()
        if not entries and seconds > 0:
            with suppress(queue.Empty):
                entries = [self._queue.get(timeout=seconds), *self._drain()]
        return [number for number in entries if number]

    def _drain(self) -> list[int | None]:
        entries = []
        with suppress(queue.Empty):
            while True:
                entries.append(self._queue.get_nowait())
        return entries


class Interrupted(Exception):
    """The run was told to stop while no attempt was running."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number
