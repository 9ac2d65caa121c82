"""Places that are changed inside the job's own Python."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from launcher.model.job import Launch
from launcher.units import parse_number

Form = Literal["string", "literal", "code"]
_WORDS = {"true": "True", "false": "False", "none": "None", "null": "None"}


@dataclass(frozen=True)
class SourceValue:
    """The job's own process replaces the text as it compiles the file. See edits/constants.py."""

    path: Path
    file: str  # the path as it is shown
    name: str  # as a `python:` binding would give it
    line: int
    column: int  # in characters
    old: str
    context: str  # the whole line, by which a file that was edited since is noticed
    form: Form

    def __str__(self) -> str:
        return f"{self.file}:{self.line} {self.name}"

    def write(self, launch: Launch, text: str) -> Launch:
        new = self._spelled(text)
        # Tracebacks keep their line numbers.
        if lost := self.old.count("\n") - new.count("\n"):
            new = "(" + new + "\n" * lost + ")"
        edit = {"path": str(self.path), "line": self.line, "column": self.column}
        edit |= {"context": self.context, "old": self.old, "new": new}
        return _ordered(launch, edit)

    def _spelled(self, text: str) -> str:
        if self.form == "string":
            return repr(text)
        if (number := parse_number(text)) is not None:
            return repr(number)
        if text.lower() in _WORDS:
            return _WORDS[text.lower()]
        is_name = self.form == "code" and "." in text and all(map(str.isidentifier, text.split(".")))
        return text if is_name or text.startswith(("(", "[")) else repr(text)


@dataclass(frozen=True)
class PassedValue:
    """A flag or `key=` that a shell script passes to the Python script at `path`."""

    path: Path
    shell: str
    flag: str
    old: str

    def __str__(self) -> str:
        return f"{self.shell} {self.flag}"

    def write(self, launch: Launch, text: str) -> Launch:
        return _ordered(launch, {"path": str(self.path), "flag": self.flag, "old": self.old, "new": text})


def _ordered(launch: Launch, edit: Mapping[str, object]) -> Launch:
    return launch._replace(job_config=launch.job_config.but(constants=[*launch.job_config.constants, edit]))


@dataclass(frozen=True)
class ParsedValue:
    """What a program's argument parser gives it, or a notebook's cell assigns. See edits/given.py."""

    program: str
    name: str
    old: str
    owner: str  # the program as it is shown
    follows: bool = False  # it changes only in a process where another value did

    def __str__(self) -> str:
        return f"{self.owner} {self.name}"

    def write(self, launch: Launch, text: str) -> Launch:
        return _given(launch, {**vars(self), "new": text})


@dataclass(frozen=True)
class LoaderArgument:
    """What one line of a program gives to DataLoader, Keras or Dataset.batch."""

    program: str
    site: tuple[Any, ...]  # see `site_of` in edits/given.py
    name: str
    old: int

    def __str__(self) -> str:
        call, _, ((file, line, _), *_) = self.site
        return f"{file}:{line} {call}({self.name})"

    def write(self, launch: Launch, text: str) -> Launch:
        return _given(launch, {**vars(self), "new": text})


def _given(launch: Launch, edit: Mapping[str, object]) -> Launch:
    return launch._replace(job_config=launch.job_config.but(given=[*launch.job_config.given, edit]))
