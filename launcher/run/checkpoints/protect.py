"""Copies a failed attempt's files aside, since a retry's first save may overwrite them."""

import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from launcher.record.files import make_private
from launcher.units import MIB, format_size

_SPARE = 64 * MIB  # left free for logs and records
_MOST_EXTRA = 1024 * MIB  # of results, since a job may also unpack a whole data set


class NoRoom(Exception):
    """The copies cannot be made. The message says why."""


def that_fit(extras: Mapping[Path, int], needed: int, to: Path) -> dict[Path, int]:
    """The smallest of `extras`, in up to half of the room that `needed` bytes leave."""
    room, chosen = 0, {}
    with suppress(OSError):
        room = min(_MOST_EXTRA, (shutil.disk_usage(to.parent).free - needed - _SPARE) // 2)
    for file, size in sorted(extras.items(), key=lambda item: item[1]):
        room -= size
        if room >= 0:
            chosen[file] = size
    return chosen


def copy_aside(files: Mapping[Path, int], folder: Path, to: Path, check: Callable[[], None]) -> None:
    """Files under `folder` keep their relative paths. `check` is called between files, and may raise."""
    size, folder = sum(files.values()), folder.resolve()
    try:
        free = shutil.disk_usage(to.parent).free
        if size + _SPARE > free:
            raise NoRoom(f"they take {format_size(size)}, and {to.parent} has {format_size(free)} free")
        for file in files:
            check()
            inside = file.is_relative_to(folder)
            copy = to / file.relative_to(folder) if inside else to.joinpath("elsewhere", *file.parts[1:])
            make_private(copy.parent)
            _copy(file, copy)
    except OSError as error:
        shutil.rmtree(to, ignore_errors=True)
        raise NoRoom(f"copying them to {to.parent} failed ({error.strerror})") from None


def _copy(file: Path, copy: Path) -> None:
    try:
        status = file.stat()
        shutil.copyfile(file, copy)
        os.utime(copy, (status.st_atime, status.st_mtime))
    except (FileNotFoundError, PermissionError):
        # Another job's file, rotated away or not ours to read. Our job wrote none that it cannot read.
        if os.access(file, os.R_OK):
            raise
