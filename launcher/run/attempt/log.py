"""An attempt's log: both streams as they came, within a size cap."""

import io
from collections.abc import Callable
from pathlib import Path

from launcher.units import MIB

CAP = 64 * MIB
KEPT = 8 * MIB  # at the start, and at least as much at the end
_BLOCK = MIB // 4


class Log:
    """Always one readable file. At the cap, its end moves up to follow its start."""

    def __init__(self, path: Path | None, on_trouble: Callable[[OSError], None]) -> None:
        self._on_trouble = on_trouble
        self._size = self._written = 0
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
                self._cut_middle(self._file)
            while chunk:
                count = self._file.write(chunk)
                self._size += count
                self._written += count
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

    def _cut_middle(self, file: io.FileIO) -> None:
        marker = f"\n[safe-train: {self._written - 2 * KEPT:,} bytes of output are left out here]\n".encode()
        file.seek(KEPT)
        file.write(marker)
        for offset in range(0, KEPT, _BLOCK):
            file.seek(self._size - KEPT + offset)
            block = file.read(_BLOCK)
            file.seek(KEPT + len(marker) + offset)
            file.write(block)
        self._size = file.truncate()
