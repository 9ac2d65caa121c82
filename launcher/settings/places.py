"""Settings that live on the command line or in the environment."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from launcher.command.program import is_command
from launcher.model.job import Launch
from launcher.units import parse_number

_OVERRIDE = re.compile(r"[+~]*[\w.@/]+=")


@dataclass(frozen=True)
class Flag:
    """`--flag 32`, `--flag=32` or `--flag 480 640`. It is added if the command lacks it."""

    flag: str
    script: str = ""  # the word after which the job's own arguments start
    after: str = ""  # the word that it must follow at once; otherwise it goes last, or before `--`
    width: int | None = None  # how many words its value has; None for every number in a row
    source: str = field(default="", compare=False)  # the file and line of its default

    def __str__(self) -> str:
        return f"{self.source} {self.flag}".strip()

    def read(self, argv: Sequence[str]) -> str | None:
        spans = list(self._spans(argv))
        if not spans:
            return None
        start, end = spans[-1]
        return " ".join(argv[start:end]).removeprefix(f"{self.flag}=")

    def write(self, launch: Launch, text: str) -> Launch:
        argv = list(launch.argv)
        spans = list(self._spans(argv))
        for start, end in reversed(spans):
            if argv[start].startswith(f"{self.flag}="):
                argv[start] = f"{self.flag}={text}"
            else:
                argv[start:end] = text.split() if end - start > 1 else [text]
        if not spans:
            at = self._gap(argv)
            argv[at:at] = [self.flag, *(text.split() if (self.width or 1) > 1 else [text])]
        return launch._replace(argv=tuple(argv))

    def _gap(self, argv: list[str]) -> int:
        first = _first_argument(argv, self.script)
        if self.after:
            return first if self.after == self.script else _first_argument(argv, self.after, first)
        # A `--` before another command is a wrapper's, and not the script's.
        ends = (
            at
            for at in range(first, len(argv))
            if argv[at] == "--" and not any(map(is_command, argv[at + 1 : at + 2]))
        )
        return next(ends, len(argv))

    def _spans(self, argv: Sequence[str]) -> Iterator[tuple[int, int]]:
        for index in range(_first_argument(argv, self.script), len(argv)):
            word = argv[index]
            if word.startswith(f"{self.flag}="):
                yield index, index + 1
            elif word == self.flag and index + 1 < len(argv) and not argv[index + 1].startswith("--"):
                end, limit = index + 2, min(len(argv), index + 1 + (self.width or len(argv)))
                while end < limit and all(parse_number(w) is not None for w in argv[end - 1 : end + 1]):
                    end += 1
                yield index + 1, end


@dataclass(frozen=True)
class Arg:
    """`key=32`, as Hydra takes it. It is added if the command lacks it."""

    key: str
    script: str = ""  # as for a Flag
    source: str = field(default="", compare=False)

    def __str__(self) -> str:
        return f"{self.source} {self.key}=".strip()

    def read(self, argv: Sequence[str]) -> str | None:
        return next((word.partition("=")[2] for word in reversed(argv) if self._holds(word)), None)

    def write(self, launch: Launch, text: str) -> Launch:
        argv = list(launch.argv)
        if self.read(argv) is None:
            argv.insert(self._gap(argv), f"{self.key}={text}")
        else:
            argv = [f"{word.partition('=')[0]}={text}" if self._holds(word) else word for word in argv]
        return launch._replace(argv=tuple(argv))

    def _gap(self, argv: list[str]) -> int:
        """Hydra refuses overrides that a flag separates."""
        own = range(_first_argument(argv, self.script), len(argv)) if self.script else ()
        return max((at + 1 for at in own if _OVERRIDE.match(argv[at])), default=len(argv))

    def _holds(self, word: str) -> bool:
        return word.lstrip("+").startswith(f"{self.key.lstrip('+')}=")


@dataclass(frozen=True)
class Fragment:
    """A value inside a longer word: `-b32`, `--gin_param=batch_size=32`, or the text of `sh -c`."""

    lead: str  # what comes just before the value
    old: str

    def __str__(self) -> str:
        return self.lead.strip()

    def is_in(self, word: str) -> bool:
        return bool(self._pattern.search(word))

    def write(self, launch: Launch, text: str) -> Launch:
        argv = (self._pattern.sub(lambda _: self.lead + text, word) for word in launch.argv)
        return launch._replace(argv=tuple(argv))

    @property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile(rf"(?<![\w./-]){re.escape(self.lead + self.old)}(?![\w.])")


@dataclass(frozen=True)
class Word:
    """What the script reads as `sys.argv[index]`."""

    index: int
    old: str
    script: str  # as for a Flag

    def __str__(self) -> str:
        return f"argument {self.index}"

    def write(self, launch: Launch, text: str) -> Launch:
        first = _first_argument(launch.argv, self.script) + self.index - 1
        # Another knob's flag may have been put before it.
        at = launch.argv.index(self.old, first) if self.old in launch.argv[first:] else first
        return launch._replace(argv=(*launch.argv[:at], text, *launch.argv[at + 1 :]))


@dataclass(frozen=True)
class Variable:
    name: str
    source: str = field(default="", compare=False)

    def __str__(self) -> str:
        return f"{self.source} ${self.name}".strip()

    def write(self, launch: Launch, text: str) -> Launch:
        # `env NAME=32 python ...` would undo it.
        argv = launch.argv
        if argv and argv[0].rpartition("/")[2] == "env":
            argv = tuple(f"{self.name}={text}" if word.startswith(f"{self.name}=") else word for word in argv)
        return launch._replace(argv=argv, env={**launch.env, self.name: text})


def _first_argument(argv: Sequence[str], word: str, start: int = 0) -> int:
    return argv.index(word, start) + 1 if word and word in argv[start:] else start
