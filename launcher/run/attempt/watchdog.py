"""Decides, from what is observed, when a running attempt must be ended. It is pure."""

import re
from enum import Enum
from typing import NamedTuple

from launcher.model.ladder import Limits

BUSY_FACTOR = 30
# Time for the rest of an error's text, and for a script that exits by itself.
_LAST_WORDS = 2
# TensorFlow waits ten seconds for memory before each refusal.
_BETWEEN_REFUSALS = 20
_PROMPT = re.compile(
    rb"(\(Pdb\+*\)|\(i?pdb\)|ipdb>|\(gdb\)|>>>|In \[\d+\]:|tfdbg>) ?(\x1b[\[\]][0-9;?]*\w|\s)*$"
)


class Ending(str, Enum):
    """Why the launcher ended an attempt."""

    HANG = "hang"
    STALL = "stall"
    SIGNATURE = "signature"
    CPU_FALLBACK = "cpu_fallback"
    DEADLINE = "deadline"
    SLOW = "slow"


class Observation(NamedTuple):
    seconds: float  # since the last one
    output: bool = False
    busy: bool = False
    paused: bool = False  # at a debugger's prompt, or stopped
    suspicious: bool = False  # a fatal signature, with no ordinary output since
    fatal_seen: bool = False
    working: bool = False  # it makes steps or writes files
    caught: bool = False  # the job has handled that error, and may be waiting to try again
    refused: bool = False  # the allocator has refused once more, and no error has reached the job's Python


def at_prompt(tail: bytes) -> bool:
    return bool(_PROMPT.search(tail))


class Watchdog:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._silent = self._fruitless = self._idle = self._since_fatal = 0.0
        self._refused_for, self._since_refusal = 0.0, float("inf")

    def observe(self, seen: Observation) -> Ending | None:
        limits = self._limits
        self._silent = 0 if seen.output or seen.paused else self._silent + seen.seconds
        in_doubt = seen.suspicious and self._silent and not seen.working
        self._fruitless = self._fruitless + seen.seconds if in_doubt else 0
        self._idle = 0 if seen.busy or seen.caught or not self._fruitless else self._idle + seen.seconds
        self._since_fatal += seen.seconds if seen.fatal_seen and not seen.paused else 0
        if limits.stop_on_signature and self._since_fatal >= _LAST_WORDS:
            return Ending.SIGNATURE
        if seen.suspicious and max(self._idle, self._fruitless / BUSY_FACTOR) >= limits.hang_grace:
            return Ending.HANG
        if limits.stall_timeout and self._silent >= limits.stall_timeout:
            return Ending.STALL
        return Ending.HANG if self._is_only_refused(seen) else None

    def _is_only_refused(self, seen: Observation) -> bool:
        """A failed step tries all its other operations, for hours. A handler may await the error."""
        self._since_refusal += seen.seconds
        goes_on = self._since_refusal <= _BETWEEN_REFUSALS and not (seen.working or seen.paused)
        self._refused_for = self._refused_for + seen.seconds if goes_on else 0
        if seen.refused:
            self._since_refusal = 0
        return seen.refused and self._refused_for >= BUSY_FACTOR * self._limits.hang_grace
