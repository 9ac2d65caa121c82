"""Settings that live on the command line or in the environment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from launcher.knobs.model import Launch
from launcher.units import parse_number


@dataclass(frozen=True)
class Flag:
    """`--flag 32`, `--flag=32` or `--flag 480 640`. It is appended if the command lacks it."""

    flag: str

    def __str__(self) -> str:
        return self.flag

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
        return replace(launch, argv=tuple(argv if spans else [*argv, self.flag, text]))

    def _spans(self, argv: Sequence[str]) -> Iterator[tuple[int, int]]:
        for index, word in enumerate(argv):
            if word.startswith(f"{self.flag}="):
                yield index, index + 1
            elif word == self.flag and index + 1 < len(argv) and not argv[index + 1].startswith("--"):
                end = index + 2
                while end < len(argv) and all(parse_number(w) is not None for w in argv[end - 1 : end + 1]):
                    end += 1
                yield index + 1, end


@dataclass(frozen=True)
class Arg:
    """`key=32`, as Hydra takes it. It is appended if the command lacks it."""

    key: str

    def __str__(self) -> str:
        return f"{self.key}="

    def read(self, argv: Sequence[str]) -> str | None:
        return next((word.partition("=")[2] for word in reversed(argv) if self._holds(word)), None)

    def write(self, launch: Launch, text: str) -> Launch:
        if self.read(launch.argv) is None:
            return replace(launch, argv=(*launch.argv, f"{self.key}={text}"))
        argv = (f"{word.partition('=')[0]}={text}" if self._holds(word) else word for word in launch.argv)
        return replace(launch, argv=tuple(argv))

    def _holds(self, word: str) -> bool:
        return word.lstrip("+").startswith(f"{self.key.lstrip('+')}=")


@dataclass(frozen=True)
class Variable:
    name: str

    def __str__(self) -> str:
        return f"${self.name}"

    def write(self, launch: Launch, text: str) -> Launch:
        return replace(launch, env={**launch.env, self.name: text})
