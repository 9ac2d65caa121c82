"""Private folders, and files that are whole at every moment."""

import os
import time
from contextlib import suppress
from pathlib import Path

from launcher.system import replace_file


def make_private(folder: Path) -> None:
    """Creates the folder and any missing parent, for this user alone."""
    for missing in reversed([each for each in (folder, *folder.parents) if not each.is_dir()]):
        missing.mkdir(mode=0o700, exist_ok=True)


def read_whole(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except PermissionError:  # Windows keeps readers out for the instant of a rename
        time.sleep(0.05)
        return path.read_bytes()


def write_whole(path: Path, text: str, spare: Path | None = None) -> None:
    """Written aside and then renamed, so a reader or a crash finds the old text or the new.

    It is written over `spare`, if that is there, and so needs no new room on the disk.
    """
    draft = spare if spare and spare.exists() else path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        descriptor = os.open(draft, os.O_WRONLY | (0 if draft is spare else os.O_CREAT | os.O_EXCL), 0o600)
        with open(descriptor, "w", encoding="utf-8", newline="") as file:
            file.write(text)
            file.truncate()
            file.flush()
            os.fsync(descriptor)
        replace_file(draft, path)
    except OSError:
        with suppress(OSError):
            draft.unlink()
        raise


def write_named(path: Path, text: str) -> None:
    """To a path that the user gave. A rename would replace a pipe, a device or a link."""
    if path.exists() and not path.is_file():
        path.write_text(text, encoding="utf-8")
    else:
        write_whole(path.resolve(), text)
