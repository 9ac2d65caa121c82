"""The words of a command that name files."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from launcher.command.installed import site_folders, which
from launcher.model.job import Job
from launcher.settings.places import Flag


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


def is_pattern(target: str) -> bool:
    return "*" in target or "?" in target


def files_meant(target: str, job: Job) -> list[Path]:
    """The files that a ladder's `file:` stands for. A pattern matches only what the command names."""
    path = job.folder / os.path.expanduser(target)
    if os.path.exists(path):
        return [path]
    if not is_pattern(target):
        return []
    folder, name = os.path.split(target)
    plain = [word for before, word in pairwise(job.argv) if not before.startswith("-")]
    paths = [mention.path for mention in mentions(job.argv, job.folder)] + _named_for_hydra(job)
    if folder == "*":  # the command names the file's folder
        paths += [job.folder / word / name for word in plain]
    elif folder:  # it names a file that is installed with the program
        sites = site_folders(which(job.argv[0], job.folder, job.env))
        absent = [word for word in plain if not os.path.exists(job.folder / word)]
        paths += [site / folder / word for site in sites for word in absent]
    return [each for each in dict.fromkeys(paths) if each.match(target) and os.path.isfile(each)]


def _named_for_hydra(job: Job) -> list[Path]:
    folder, name = (Flag(flag).read(job.argv) for flag in ("--config-dir", "--config-name"))
    return [job.folder / (folder or "") / f"{name.removesuffix('.yaml')}.yaml"] if name else []
