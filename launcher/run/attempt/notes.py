"""Reads the job's notes into its attempt while it runs."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from launcher.model.run import Attempt

_MOST_NOTES = 500


class NoteReader:
    def __init__(self, path: Path | None, attempt: Attempt) -> None:
        self._path, self._attempt = path or Path(), attempt
        self._offset = 0
        self._notes: dict[str, dict[str, Any]] = {}

    def __enter__(self) -> "NoteReader":
        return self

    def __exit__(self, *_: object) -> None:
        self.read()
        with suppress(OSError):
            self._path.unlink()

    def read(self) -> None:
        """Keeps each note once, in the order in which they were last written."""
        with suppress(OSError), self._path.open("rb") as file:
            file.seek(self._offset)
            while (line := file.readline()).endswith(b"\n"):
                self._offset += len(line)
                with suppress(ValueError, TypeError):
                    note = json.loads(line)
                    key = str({**note, "time": 0, "process": 0})
                    self._notes.pop(key, None)
                    self._notes[key] = note
            self._notes = dict([*self._notes.items()][-_MOST_NOTES:])
            self._attempt.notes = [*self._notes.values()]
