"""Loses nothing when a job writes to the config that it was given."""

import shutil
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

from launcher.settings.configs.place import shown


def guard(original: Path, copy: Path, keep: Path, remark: Callable[[str], None], cleanup: ExitStack) -> None:
    """The original is saved at once, since we may not live to see the attempt's end."""
    with suppress(OSError):
        keep.mkdir(exist_ok=True)
        saved = Path(shutil.copy2(original, _free_name(keep, original.name)))
        cleanup.callback(_review, original, saved, copy, copy.read_bytes(), remark)


def _review(original: Path, saved: Path, copy: Path, given: bytes, remark: Callable[[str], None]) -> None:
    with suppress(OSError):
        if copy.is_file() and copy.read_bytes() != given:
            written = shutil.copy2(copy, _free_name(saved.parent, f"written-{original.name}"))
            remark(f"The job wrote to its copy of {shown(original)}. What it wrote is in {written}")
        if original.is_file() and original.read_bytes() == saved.read_bytes():
            saved.unlink()
            saved.parent.rmdir()
        else:
            remark(f"{shown(original)} was written to during the run. Your original is in {saved}")


def _free_name(folder: Path, name: str) -> Path:
    names = (folder / (f"{number}-{name}" if number else name) for number in count())
    return next(path for path in names if not path.exists())
