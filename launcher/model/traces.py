"""What a run's attempts read and wrote. It is too large for the record, and is stored beside it."""

import os
from dataclasses import dataclass, field

_CODE = (".py", ".sh", ".yaml", ".yml", ".toml", ".gin")
_MOST_CODE = 100


@dataclass
class Written:
    attempts: list[int] = field(default_factory=list)
    appended: list[int] = field(default_factory=list)  # those that did nothing but add to it
    step: int = 0  # how far the training had come when it was last written


@dataclass
class Traces:
    written: dict[str, Written] = field(default_factory=dict)  # by path; a * at the end marks a prefix
    # For each attempt, the checksums of the job's scripts, modules and small inputs.
    sources: dict[str, dict[str, int | None]] = field(default_factory=dict)
    variables: list[str] = field(default_factory=list)
    overflowed: bool = False  # more files were written than can be named

    def has_written(self, path: str) -> bool:
        """The file itself, a file inside it, or a folder that was moved into place around it."""
        return any(
            path.startswith(each[:-1])
            if each.endswith("*") and not _inside(each, path)
            else _inside(each, path) or _inside(path, each)
            for each in self.written
        )

    def code(self, attempt: int) -> dict[str, int | None]:
        """The checksums of the scripts and configs that it ran."""
        ran = self.sources.get(str(attempt), {}).items()
        return dict(
            [each for each in ran if each[0].endswith(_CODE) and each[0] not in self.written][:_MOST_CODE]
        )

    def written_by(self, attempt: int) -> list[str]:
        return [path for path, each in self.written.items() if attempt in each.attempts]


def _inside(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder + os.sep)
