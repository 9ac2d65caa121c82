"""An attempt's log: both streams as they came, within a size cap."""

import io
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from launcher.system.console import Console
from launcher.units import MIB

CAP = 64 * MIB
KEPT = 8 * MIB  # at the start, and at least as much at the end
_BLOCK = MIB // 4
_MARKER = rb"\n\[safe-train: (\d[\d,]*) bytes of output are left out here\]\n"
_LONGEST_MARKER = 100


class Log:
    """Always one readable file. At the cap, its end moves up to follow its start."""

    def __init__(self, path: Path | None, on_trouble: Callable[[OSError], None]) -> None:
        self._on_trouble = on_trouble
        self._size = 0
        self._file: io.FileIO | None = None
        try:
            self._file = io.FileIO(path, "w+") if path else None
        except OSError as error:
            on_trouble(error)

    def write(self, chunk: bytes) -> None:
        if not self._file:
            return
        try:
            if self._size + len(chunk) > CAP:
                self._size = _cut_middle(self._file)
            while chunk:
                count = self._file.write(chunk)
                self._size += count
                chunk = chunk[count:]
        except OSError as error:
            self._on_trouble(error)

    def close(self) -> None:
        file, self._file = self._file, None
        try:
            if file:
                file.close()
        except OSError as error:  # NFS reports a full disk this late
            self._on_trouble(error)


def _cut_middle(file: io.FileIO) -> int:
    """Returns the new size."""
    size = file.seek(0, os.SEEK_END)
    left_out, marker_length = read_cut(file.fileno())
    left_out += size - marker_length - 2 * KEPT
    marker = f"\n[safe-train: {left_out:,} bytes of output are left out here]\n".encode()
    file.seek(KEPT)
    file.write(marker)
    for offset in range(0, KEPT, _BLOCK):
        file.seek(size - KEPT + offset)
        block = file.read(_BLOCK)
        file.seek(KEPT + len(marker) + offset)
        file.write(block)
    return file.truncate()


def read_cut(descriptor: int) -> tuple[int, int]:
    """How many bytes are left out, and the length of the marker that says so."""
    os.lseek(descriptor, KEPT, os.SEEK_SET)
    marker = re.match(_MARKER, os.read(descriptor, _LONGEST_MARKER))
    return (int(marker[1].replace(b",", b"")), marker.end()) if marker else (0, 0)


def cap_output(console: Console, path: Path) -> None:
    """For a launcher whose own output is appended to this file. It gets the same cap."""

    def make_room(count: int) -> None:
        with suppress(OSError):
            if os.fstat(outlet.descriptor).st_size + count > CAP:
                with io.FileIO(path, "r+") as file:
                    if os.path.sameopenfile(file.fileno(), outlet.descriptor):
                        _cut_middle(file)

    outlet = console.stdout
    outlet.before_write = make_room
