"""The words of a command that name files."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Mention:
    index: int  # of the word in the command
    prefix: str  # such as `--config=`
    name: str  # as it is typed
    path: Path  # absolute


def mentions(argv: Sequence[str], folder: Path) -> Iterator[Mention]:
    """Each `PATH`, `--flag=PATH` and `key=PATH` that leads to a file."""
    for index, word in enumerate(argv):
        for name in (word, word.partition("=")[2]):
            path = folder / os.path.expanduser(name)
            if index and os.path.isfile(path):
                yield Mention(index, word.removesuffix(name), name, path)
                break
