"""The settings in a job's config files."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from launcher.command.files import is_file, read_start, resolved
from launcher.command.program import Program
from launcher.discovery.names import words
from launcher.discovery.setting import Origin, Setting
from launcher.settings.configs.document import is_config
from launcher.settings.configs.place import ConfigKey
from launcher.settings.configs.read import Entry, included, read_config
from launcher.settings.configs.tree import Unreadable

MOST_FILES = 40
MOST_BYTES = 2**19
_OUTPUTS = {
    "out",
    "output",
    "outfile",
    "save",
    "log",
    "logs",
    "result",
    "results",
    "metrics",
    "report",
    "dump",
}
_CONFIG_WORD = re.compile(r"conf|cfg|param|hyp|setting|gin|opt", re.IGNORECASE)
_DATA_SIZE = 2**16


def is_input(name: str) -> bool:
    """A file that an earlier run wrote may repeat the settings, and changing it does nothing."""
    return _OUTPUTS.isdisjoint(words(name))


def named_configs(program: Program) -> Iterator[Path]:
    for before, word in zip(["", *program.args], program.args, strict=False):
        key, equals, value = word.partition("=")
        flag = key if equals else before if before.startswith("-") and "=" not in before else ""
        for name in filter(None, (word, value)):
            if (path := config_at(program.folder, name, flag)) and is_input(flag):
                yield path


def config_at(folder: Path, name: str, flag: str) -> Path | None:
    """A large JSON file is data, unless something calls it a config."""
    path = resolved(folder, os.path.expanduser(name) if "\0" not in name else "")
    if not is_config(path) or not is_file(path):
        return None
    large = path.suffix == ".json" and len(read_start(path, _DATA_SIZE)) == _DATA_SIZE
    return None if large and not _CONFIG_WORD.search(f"{flag} {path.name}") else path


class ConfigFiles:
    """Reads config files, up to a limit."""

    def __init__(self) -> None:
        self.files: dict[Path, tuple[Entry, ...]] = {}
        self.warnings: list[str] = []
        self._room = MOST_BYTES

    def entries(self, path: Path) -> tuple[Entry, ...]:
        if path not in self.files and len(self.files) < MOST_FILES:
            self.files[path] = ()
            size = len(read_start(path, self._room + 1))
            try:
                if size > self._room:
                    raise Unreadable(f"{path.name}: too large")
                self._room -= size
                self.files[path] = read_config(path)
            except Unreadable as error:
                self.warnings.append(f"{error}. It was not searched for knobs.")
        return self.files.get(path, ())

    def settings(self, paths: Iterable[Path], origin: Origin) -> list[Setting]:
        """A file's own value replaces that of its bases, and of the files named before it."""
        merged: dict[str, list[Setting]] = {}
        seen: set[Path] = set()
        for path in paths:
            for file in self._with_bases(path, seen):
                own: dict[str, list[Setting]] = {}
                for entry in self.entries(file):
                    place = ConfigKey(file, entry.key, entry.line)
                    key = tuple(re.split(r"[./]", entry.key))
                    own.setdefault(entry.key, []).append(Setting(key, entry.text, place, origin))
                merged |= own
        return [setting for each in merged.values() for setting in each]

    def _with_bases(self, path: Path, seen: set[Path]) -> Iterator[Path]:
        if path not in seen and len(seen) < MOST_FILES:
            seen.add(path)
            for base in included(path) if self.entries(path) else ():
                yield from self._with_bases(base, seen)
            yield path
