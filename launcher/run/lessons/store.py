"""One job's lessons on disk, one for each kind of card."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from launcher.record.files import make_private, write_whole
from launcher.run.lessons.lesson import Lesson

FORMAT = 1


class LessonFile:
    def __init__(self, path: Path, warn: Callable[[str, str], None]) -> None:
        self._path, self._warn = path, warn

    def read(self) -> dict[str, Lesson]:
        try:
            document = json.loads(self._path.read_bytes())
            if document["format"] > FORMAT:
                raise ValueError("it is from a newer safe-train")
            return {kind: _lesson(entry) for kind, entry in document["cards"].items()}
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            self._warn(f"What earlier runs learned cannot be read from {self._path} ({error}).", "lessons")
            return {}

    def write(self, kind: str, lesson: Lesson | None) -> None:
        """None forgets."""
        known = self.read()
        cards = {name: each._asdict() for name, each in {**known, kind: lesson}.items() if each}
        try:
            if known or lesson:
                make_private(self._path.parent)
                write_whole(self._path, json.dumps({"format": FORMAT, "cards": cards}) + "\n")
        except OSError as error:
            self._warn(f"These settings cannot be remembered in {self._path} ({error.strerror}).", "disk")


def _lesson(entry: dict[str, Any]) -> Lesson:
    return Lesson(
        run=str(entry["run"]),
        knobs=dict(entry["knobs"]),
        extras=list(entry["extras"]),
        fallbacks={name: int(count) for name, count in entry["fallbacks"].items()},
        needed=entry["needed"] and int(entry["needed"]),
    )
