"""A line that every user of the machine can read: the name of a file that Windows deletes as it is closed."""

import os
import sys
from contextlib import suppress
from pathlib import Path

if sys.platform != "win32":
    raise ImportError("This module is for Windows.")

_FOLDER = Path(os.environ.get("PROGRAMDATA", "C:\\ProgramData")) / "safe-train-cards"


class Post:
    def __init__(self, text: str) -> None:
        self._descriptor = None
        with suppress(OSError):
            _FOLDER.mkdir(exist_ok=True)
            self._descriptor = os.open(_FOLDER / f"{text}.post", os.O_CREAT | os.O_WRONLY | os.O_TEMPORARY)

    @staticmethod
    def all() -> set[str]:
        import psutil

        found = set()
        for path in _FOLDER.glob("*.post"):
            with suppress(OSError):
                if path.stat().st_mtime >= psutil.boot_time():  # a power cut leaves its files behind
                    found.add(path.stem)
        return found

    def release(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)
