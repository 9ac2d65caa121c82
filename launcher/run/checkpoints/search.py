"""What has become of the job's files. The disk also shows what a shell or native code has done."""

import glob
import os
import re
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from launcher.command.program import locate
from launcher.command.shell import expanded_commands
from launcher.model.job import Job
from launcher.record.paths import home

SEARCH_SECONDS = 120
# A file's time comes from a coarser clock than ours.
CLOCK_SLACK = 0.02
# Every job waits for the first listing.
_LISTING_SECONDS, _MOST_LISTED, _MOST_IN_A_FOLDER = 0.5, 20_000, 2000
_FILE = re.compile(
    r"\.(pt|pth|h5|hdf5|keras|safetensors|pb|index|meta|bin|pkl|pickle|npz|msgpack|weights|params|pd\w+|onnx"
    r"|joblib|model|caffemodel|solverstate|distcp|tar|data-\d+-of-\d+)$|ckpt|checkpoint",
    re.IGNORECASE,
)
_FOLDER = re.compile(r"ckpt|checkpoint|saved_model|^weights$", re.IGNORECASE)
_NEVER = re.compile(
    r"\.(git|hg|cache|local|config|ipynb_\w+|safe-train-.*)|__pycache__|node_modules|\w+-packages"
)


@dataclass
class Changes:
    written: set[Path] = field(default_factory=set)
    moved: set[Path] = field(default_factory=set)  # older files, at their new places
    gone: list[Path] = field(default_factory=list)  # older files and folders, at their old places
    alike: set[Path] = field(default_factory=set)  # older files that the same command might take next
    unsure: Path | None = None  # a folder that has changed, and was too large to compare
    complete: bool = True


class FileListing:
    """Lists the job's folder, and the paths that it names, before the first attempt."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._inodes: dict[str, int] = {}
        self._whole: set[str] = set()  # the folders that were listed to their end
        self._roots = self._find_roots(job.argv)
        give_up = time.monotonic() + _LISTING_SECONDS
        for folder, inodes in _walk(self._roots, _MOST_IN_A_FOLDER):
            self._inodes |= inodes
            self._whole |= {folder} if len(inodes) < _MOST_IN_A_FOLDER else set()
            if len(self._inodes) > _MOST_LISTED or time.monotonic() > give_up:
                break

    def changes(self, since: float, argv: Sequence[str], also: Iterable[Path]) -> Changes:
        """`also` has files and folders that may lie elsewhere."""
        found, since = Changes(), since - CLOCK_SLACK
        shifted = {inode: path for path, inode in self._inodes.items() if _inode(path) != inode}
        found.gone = sorted(Path(path) for path in shifted.values() if not os.path.lexists(path))
        give_up = time.monotonic() + SEARCH_SECONDS
        for folder, inodes in _walk([*self._find_roots(argv), *map(os.path.realpath, also)]):
            has_changed = not folder or modified(folder) >= since
            if folder and has_changed and not self._knows(folder):
                found.unsure = Path(folder)
            for path, inode in inodes.items():
                if has_changed or path in self._inodes or inode in shifted or _FILE.search(path):
                    self._sort(Path(path), inode in shifted, since, found)
            if time.monotonic() > give_up:
                found.complete, found.unsure = False, self._job.folder
                break
        found.alike = {file for path in self._alike(found.gone) for file in files_of(path)} - found.written
        return found

    def _sort(self, path: Path, shifted: bool, since: float, found: Changes) -> None:
        with suppress(OSError):
            status = path.stat()
            if path.is_dir():
                found.moved |= (
                    {file for file in files_of(path) if modified(file) < since} if shifted else set()
                )
            elif status.st_mtime >= since:
                found.written |= {path.resolve()} if path.is_file() else set()
            elif shifted or (status.st_ctime >= since and str(path) not in self._inodes):
                found.moved.add(path)

    def _knows(self, folder: str) -> bool:
        """Whether it was listed, or is new."""
        path = Path(folder)
        return folder in self._whole or any(
            str(each) not in self._inodes and str(each) not in self._roots and str(each.parent) in self._whole
            for each in (path, *path.parents)
        )

    def _alike(self, gone: Sequence[Path]) -> Iterator[Path]:
        """A command that takes the oldest of several files will take another when it runs again."""

        def sort_of(path: Path) -> tuple[Path, str]:
            in_the_open = str(path.parent) == self._roots[0]
            return path.parent, path.suffix.rstrip("0123456789") or re.sub(
                r"\d+", "", path.name
            ) * in_the_open

        sorts = set(map(sort_of, gone))
        return (path for path in map(Path, self._inodes if sorts else ()) if sort_of(path) in sorts)

    def _find_roots(self, argv: Sequence[str]) -> list[str]:
        job, words = self._job, [*argv[1:]]
        if (program := locate(job)).shell:
            words += [
                w for each in expanded_commands(program, job) if each[0] in ("mv", "rm", "cp") for w in each
            ]
        return [*map(os.path.realpath, [job.folder, *_named_paths(words, job.folder)])]


def is_checkpoint(file: Path) -> bool:
    return bool(_FILE.search(file.name) or _FOLDER.search(file.parent.name))


def files_of(path: Path) -> list[Path]:
    return [each for each in (path.rglob("*") if path.is_dir() else [path]) if each.is_file()]


def matches(pattern: str, folder: Path) -> list[Path]:
    return [folder / each for each in glob.glob(os.path.expanduser(pattern), root_dir=folder, recursive=True)]


def standing_for(written: Iterable[str]) -> set[Path]:
    """The files that the hooks' paths stand for now."""
    names = (glob.glob(glob.escape(each[:-1]) + "*") if each.endswith("*") else [each] for each in written)
    files: set[Path] = set()
    for name in (name for each in names for name in each):
        with suppress(OSError):
            files |= {file.resolve() for file in files_of(Path(name))}
    return files


def _named_paths(words: Sequence[str], folder: Path) -> Iterator[Path]:
    """What the words may name as a place to save: a folder, a file, or the prefix of several."""
    for word in words:
        text = os.path.expanduser(word.rpartition("=")[2])
        # A lone slash is a separator, not the whole disk.
        if text.strip("/\\") and not text.startswith("-") and len(text) < 1000:
            path = folder / text
            if os.path.isdir(path):
                yield path
            elif os.path.dirname(text):
                yield from matches(glob.escape(str(path)) + "*", folder)


def _walk(roots: Sequence[str], most: int | None = None) -> Iterator[tuple[str, dict[str, int]]]:
    """Each folder with the inodes in it, the shallowest first. The roots themselves come under no folder."""
    yield "", {path: inode for path in roots if (inode := _inode(path))}
    pending, visited = deque(filter(os.path.isdir, roots)), {os.path.realpath(home())}
    while pending:
        # Links are followed, since output folders often lead to a larger disk.
        if (folder := os.path.realpath(pending.popleft())) not in visited:
            visited.add(folder)
            with suppress(OSError), os.scandir(folder) as listing:
                entries = [each for each in islice(listing, most) if not _NEVER.fullmatch(each.name)]
                pending += [each.path for each in entries if each.is_dir()]
                yield folder, {each.path: each.inode() for each in entries}


def _inode(path: str) -> int | None:
    with suppress(OSError):
        return os.lstat(path).st_ino
    return None


def modified(path: str | Path) -> float:
    with suppress(OSError):
        return os.stat(path).st_mtime
    return 0
