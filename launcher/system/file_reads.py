"""Which files are read, by any process and through any library. It needs Linux."""

import os
import struct
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

READ = 0x1 | 0x10  # IN_ACCESS, and IN_CLOSE_NOWRITE for a file that was only mapped
WRITE = 0x2 | 0x400  # IN_MODIFY, IN_DELETE_SELF
_ONE_SHOT = 0x8000_0000
MOST_WATCHED = 2000  # the kernel's watches are shared with the user's other programs


class FirstUse:
    """Of these files, in one of these ways."""

    def __init__(self, files: Sequence[Path], ways: int) -> None:
        self._watches: dict[int, Path] = {}
        self._descriptor = -1
        if files and sys.platform == "linux":
            with suppress(ImportError):  # a Python built without libffi
                import ctypes

                libc, mask = ctypes.CDLL(None), ctypes.c_uint32(ways | _ONE_SHOT)
                self._descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
                for path in files[:MOST_WATCHED]:
                    self._watches[libc.inotify_add_watch(self._descriptor, os.fsencode(path), mask)] = path
                self._watches.pop(-1, None)

    def finish(self) -> dict[Path, int]:
        """For each file that could be watched: some bits of READ or WRITE, or 0 if it was not used."""
        uses = dict.fromkeys(self._watches.values(), 0)
        with suppress(OSError):
            for watch, event, _, _ in struct.iter_unpack(
                "iIII", os.read(self._descriptor, 32 * MOST_WATCHED)
            ):
                uses[self._watches[watch]] |= event & (READ | WRITE)
        with suppress(OSError):
            os.close(self._descriptor)
        return uses
