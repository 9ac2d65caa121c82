"""Looks at the user's files without ever blocking on one."""

import os
from contextlib import suppress
from pathlib import Path

MAX_BYTES = 2**20


def is_file(path: Path) -> bool:
    """False for a FIFO, a device, and a word that is no path at all."""
    return os.path.isfile(path)


def resolved(folder: Path, word: str) -> Path:
    return Path(os.path.abspath(folder / word))


def read_bytes(path: Path, most: int = MAX_BYTES) -> bytes:
    """Raises OSError, whose `strerror` says why."""
    if not is_file(path):
        raise OSError(0, "it is not a regular file" if os.path.exists(path) else "there is no such file")
    with path.open("rb") as file:
        data = file.read(most + 1)
    if len(data) > most:
        raise OSError(0, f"it is larger than {most // 1024} KiB")
    return data


def read_start(path: Path, count: int = 2**16) -> bytes:
    """Empty if the file cannot be read."""
    with suppress(OSError):
        if is_file(path):
            with path.open("rb") as file:
                return file.read(count)
    return b""


def read_end(path: Path, count: int) -> str:
    """Of a log. Empty if it cannot be read."""
    with suppress(OSError), path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - count, 0))
        return file.read().decode(errors="replace")
    return ""


def shown(path: Path, folder: Path) -> str:
    """The path as the user would type it in `folder`."""
    return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()
