"""One job's remembered settings on disk, for each kind of card."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypedDict, get_type_hints

from launcher.record.document import read_stored, store
from launcher.run.remembered.settings import Remembered

FORMAT = 1
_Entry = TypedDict("_Entry", get_type_hints(Remembered), total=False)  # type: ignore[misc]


class _Stored(TypedDict):
    cards: dict[str, _Entry]


class RememberedFile:
    def __init__(self, path: Path, warn: Callable[[str, str], None]) -> None:
        self._path, self._warn = path, warn

    def read(self) -> dict[str, Remembered]:
        try:
            stored = read_stored(self._path.read_bytes(), _Stored, FORMAT, "a list of settings")
            return {kind: Remembered(**dict[str, Any](entry)) for kind, entry in stored["cards"].items()}
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (OSError, ValueError, TypeError) as error:
            self._warn(f"What earlier runs learned cannot be read from {self._path} ({error}).", "lessons")
            return {}

    def write(self, kind: str, entry: Remembered | None) -> None:
        """None forgets."""
        known = self.read()
        cards = {name: each._asdict() for name, each in {**known, kind: entry}.items() if each}
        try:
            if known or entry:
                store(self._path, FORMAT, {"cards": cards})
        except OSError as error:
            self._warn(f"These settings cannot be remembered in {self._path} ({error.strerror}).", "disk")
