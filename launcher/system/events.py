"""What a signal means to a run, on any system."""

from dataclasses import dataclass
from enum import Enum, auto


class Meaning(Enum):
    INTERRUPT = auto()  # the job may handle it and go on, but no retry follows
    TERMINATE = auto()  # the job has stop_grace to save its work
    HANGUP = auto()  # the terminal is gone, which the job may survive
    MESSAGE = auto()  # only the job knows what it means
    RESIZE = auto()


@dataclass(frozen=True)
class Received:
    number: int
    meaning: Meaning
    to_group: bool = False  # the job was sent it too, as it is with Ctrl-C


class Interrupted(Exception):
    """The run was told to stop while no attempt was running."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number
