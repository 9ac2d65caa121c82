"""Finds the files that an attempt wrote: from the hooks' list, or by their age and name."""

import glob
import os
import re
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from launcher.run.checkpoints.integrity import files_of

SEARCH_SECONDS = 120
# A file's time comes from a coarser clock than ours.
CLOCK_SLACK = 0.02
_FILE = re.compile(
    r"\.(pt|pth|h5|hdf5|keras|safetensors|pb|index|meta|bin|pkl|pickle|npz|msgpack|weights|params|pd\w+|onnx"
    r"|joblib|model|caffemodel|solverstate|distcp|tar|data-\d+-of-\d+)$|ckpt|checkpoint",
    re.IGNORECASE,
)
_FOLDER = re.compile(r"ckpt|checkpoint|saved_model|^weights$", re.IGNORECASE)
_NEVER = {".git", ".hg", ".cache", ".ipynb_checkpoints", "__pycache__", "node_modules", "site-packages"}


@dataclass
class Found:
    files: dict[Path, int] = field(default_factory=dict)  # with their sizes
    complete: bool = True


def is_checkpoint(file: Path) -> bool:
    return bool(_FILE.search(file.name) or _FOLDER.search(file.parent.name))


def sized(written: Sequence[str]) -> dict[Path, int]:
    """The files that the hooks' paths stand for now."""
    files: dict[Path, int] = {}
    for each in written:
        for name in glob.glob(glob.escape(each[:-1]) + "*") if each.endswith("*") else [each]:
            with suppress(OSError):
                files |= {
                    file.resolve(): file.stat().st_size for file in files_of(Path(name)) if file.is_file()
                }
    return files


def named_paths(argv: Sequence[str], folder: Path) -> Iterator[Path]:
    """What the arguments may name as a place to save: a folder, a file, or the prefix of several."""
    for word in argv[1:]:
        text = os.path.expanduser(word.rpartition("=")[2])
        # A lone slash is a separator, not the whole disk.
        if text.strip("/\\") and not text.startswith("-") and len(text) < 1000:
            path = folder / text
            if os.path.isdir(path):
                yield path
            elif os.path.dirname(text):
                yield from matches(glob.escape(str(path)) + "*", folder)


def matches(pattern: str, folder: Path) -> list[Path]:
    return [folder / each for each in glob.glob(os.path.expanduser(pattern), root_dir=folder, recursive=True)]


def find_written(since: float, roots: Sequence[Path], whole: Sequence[Path], skip: Path) -> Found:
    """Under `roots` a file must be named like a checkpoint. Under `whole` any file counts."""
    found = Found()
    pending = deque([*((path, True) for path in whole), *((path, False) for path in roots)])
    visited: set[tuple[str, bool]] = set()
    give_up = time.monotonic() + SEARCH_SECONDS
    while pending and found.complete:
        path, everything = pending.popleft()
        found.complete = time.monotonic() < give_up
        with suppress(OSError):
            if path.is_file():
                status = path.stat()
                if (everything or _FILE.search(path.name)) and status.st_mtime >= since - CLOCK_SLACK:
                    found.files[path.resolve()] = status.st_size
            # Links are followed, since output folders often lead to a larger disk.
            elif (real := os.path.realpath(path), everything) not in visited and real != os.path.realpath(
                skip
            ):
                visited.add((real, everything))
                pending.extend(_children(path, everything))
    return found


def _children(folder: Path, everything: bool) -> Iterator[tuple[Path, bool]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                if not entry.is_dir():
                    if everything or _FILE.search(entry.name):
                        yield Path(entry.path), everything
                elif entry.name not in _NEVER:
                    yield Path(entry.path), everything or bool(_FOLDER.search(entry.name))
