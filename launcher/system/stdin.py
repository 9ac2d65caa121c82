"""Gives every attempt the same standard input."""

import os
import stat
import sys
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from launcher.units import MIB, format_size

if sys.platform == "win32":
    import _winapi
    import msvcrt

    def bytes_waiting(descriptor: int) -> int:
        with suppress(OSError):
            return int(_winapi.PeekNamedPipe(msvcrt.get_osfhandle(descriptor))[0])
        return 0

else:
    from launcher.system.posix.pipe import Replay, bytes_waiting

LIMIT = 64 * MIB


class Input:
    def __init__(self) -> None:
        self._start: int | None = None  # in a file
        self._replay: Any = None
        self._waiting = 0  # in a pipe that cannot be replayed
        with suppress(OSError):
            mode = os.fstat(0).st_mode
            if stat.S_ISREG(mode):
                self._start = os.lseek(0, 0, os.SEEK_CUR)
            elif sys.platform == "linux" and stat.S_ISFIFO(mode):
                self._replay = Replay(LIMIT)
            elif stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
                self._waiting = bytes_waiting(0)

    def for_attempt(self) -> AbstractContextManager[None]:
        if self._start is not None:
            os.lseek(0, self._start, os.SEEK_SET)
        return self._replay.as_input() if self._replay else nullcontext()

    def obstacle(self) -> str:
        """Why another attempt could not have the same, if that is so."""
        if self._replay and self._replay.taken > LIMIT:
            return (
                f"The job has read more than {format_size(LIMIT)} of standard input, too much to give again."
            )
        if self._waiting and bytes_waiting(0) < self._waiting:
            return "The job has read from its standard input, which this system cannot give again."
        return ""
