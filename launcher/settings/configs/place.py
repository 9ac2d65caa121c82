"""A setting that lives in a config file."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from launcher.command import files
from launcher.model.job import FileEdit, Launch


@dataclass(frozen=True)
class ConfigKey:
    path: Path  # absolute
    key: str
    line: int

    def __str__(self) -> str:
        return f"{shown(self.path)}:{self.line} {self.key}"

    def write(self, launch: Launch, text: str) -> Launch:
        return launch._replace(edits=(*launch.edits, FileEdit(self.path, self.key, self.line, text)))


def shown(path: Path) -> str:
    """As the user would type it."""
    with suppress(OSError):
        return files.shown(path, Path.cwd())
    return str(path)
