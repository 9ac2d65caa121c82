"""Keeps a failed attempt's files aside, since a retry may overwrite or delete them."""

import os
import shutil
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

from launcher.record.files import make_private
from launcher.units import MIB, format_size

_SPARE = 64 * MIB  # left free for logs and records
_MOST_EXTRA = 1024 * MIB  # of results, since a job may also unpack a whole data set


class NoRoom(Exception):
    """The copies cannot be made. The message says why."""


class Shelf:
    """Files under `folder` keep their relative paths in `to`. `check` may raise between files."""

    def __init__(self, folder: Path, to: Path, check: Callable[[], None]) -> None:
        self.kept: set[Path] = set()
        self._folder, self._to, self._check = folder.resolve(), to, check

    def link(self, files: Iterable[Path]) -> None:
        """A second name takes no room, and saves a file from `rm` and `mv`. It works only within one disk."""
        for file in files:
            with suppress(OSError):
                os.link(file, self._place(file))
                self.kept.add(file)

    def copy(self, needed: Collection[Path], extras: Iterable[Path]) -> None:
        """Of the extras it takes the smallest, in up to half of the room that is left."""
        chosen = [file for file in needed if file not in self.kept]
        size = sum(map(size_of, chosen))
        try:
            free = shutil.disk_usage(self._to.parent).free
            if chosen and size + _SPARE > free:
                raise NoRoom(
                    f"they take {format_size(size)}, and {self._to.parent} has {format_size(free)} free"
                )
            room = min(_MOST_EXTRA, (free - size - _SPARE) // 2)
            for file in sorted(set(extras) - self.kept - set(chosen), key=size_of):
                room -= size_of(file)
                chosen += [file] * (room >= 0)
            for file in chosen:
                self._copy(file, self._place(file))
        except OSError as error:
            shutil.rmtree(self._to, ignore_errors=True)
            raise NoRoom(f"copying them to {self._to.parent} failed ({error.strerror})") from None

    def _place(self, file: Path) -> Path:
        self._check()
        inside = file.is_relative_to(self._folder)
        place = self._to.joinpath(
            *(file.relative_to(self._folder).parts if inside else ("elsewhere", *file.parts[1:]))
        )
        make_private(place.parent)
        return place

    def _copy(self, file: Path, copy: Path) -> None:
        try:
            status = file.stat()
            copy.unlink(missing_ok=True)  # a launcher that was stopped may have left a link
            shutil.copyfile(file, copy)
            os.utime(copy, (status.st_atime, status.st_mtime))
        except (FileNotFoundError, PermissionError):
            # Another job's file, rotated away or not ours to read. Our job wrote none that it cannot read.
            if os.access(file, os.R_OK):
                raise
        self.kept.add(file)


def size_of(file: Path) -> int:
    with suppress(OSError):
        return file.stat().st_size
    return 0
