"""The backups on disk: FOLDER/PLACE/NUMBER/{latest,previous}.npz, and a claim for each attempt."""

import contextlib
import errno
import itertools
import json
import os
import shutil
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional, Tuple

from ...tensorflow.library import np

FORMAT = 1
_ATTEMPT = ("SAFE_TRAIN_RUN", "SAFE_TRAIN_ATTEMPT", "SLURM_RESTART_COUNT")
# The job's own files come first.
_SPARE_BYTES = 256 << 20
# What a run's backups may take unasked: so much, and no more than this share of the disk's free space.
_MOST_BYTES, _MOST_SHARE = 2 << 30, 0.1


class Backup(NamedTuple):
    facts: Dict[str, Any]
    arrays: Dict[str, List[Any]]


class Place:
    """The backups of the fits that one line of the script starts. No two in an attempt share a folder."""

    def __init__(self, root: str, name: str) -> None:
        self._root, self._path, self._folder = root, os.path.join(root, name), ""

    def take(self, refusal: Callable[[Dict[str, Any]], str]) -> Tuple[Optional[Backup], str]:
        """The first backup that is not refused, or else the last refusal."""
        why = ""
        for folder in itertools.takewhile(os.path.isdir, self._folders()):
            if os.path.exists(_claim_on(folder)):
                continue
            # A file that is half written gives way to the one before it.
            for path in filter(
                os.path.exists, (os.path.join(folder, f"{n}.npz") for n in ("latest", "previous"))
            ):
                try:
                    backup = load(path)
                except Exception:
                    why = "its backup is damaged"
                    continue
                why = refusal(backup.facts)
                if not why and _claim(folder):
                    self._folder = folder
                    return backup, ""
                break
        return None, why

    def _folders(self) -> Iterator[str]:
        return (os.path.join(self._path, str(number)) for number in itertools.count(1))

    def has_room(self, size: int) -> bool:
        os.makedirs(self._root, exist_ok=True)
        files = [os.path.join(folder, name) for folder, _, names in os.walk(self._root) for name in names]
        used = sum(map(os.path.getsize, files))
        return used + size <= min(_MOST_BYTES, _MOST_SHARE * (shutil.disk_usage(self._root).free + used))

    def write(self, backup: Backup, keep_previous: bool) -> None:
        self._folder = self._folder or next(
            each for each in self._folders() if not os.path.isdir(each) and _claim(each)
        )
        draft, latest, previous = (
            os.path.join(self._folder, f"{n}.npz") for n in ("draft", "latest", "previous")
        )
        size = sum(array.nbytes for arrays in backup.arrays.values() for array in arrays)
        if shutil.disk_usage(self._folder).free < 2 * size + _SPARE_BYTES:
            raise OSError(errno.ENOSPC, "the disk is nearly full")
        try:
            _save(draft, backup)
            with contextlib.suppress(FileNotFoundError):
                os.replace(latest, previous)
            os.replace(draft, latest)
        finally:
            for path in [draft, previous] if not keep_previous and os.path.exists(latest) else [draft]:
                with contextlib.suppress(OSError):
                    os.remove(path)


def _claim_on(folder: str) -> str:
    return os.path.join(folder, "-".join(["claimed", *(os.environ.get(name, "") for name in _ATTEMPT)]))


def _claim(folder: str) -> bool:
    try:
        os.makedirs(_claim_on(folder))
    except FileExistsError:
        return False
    return True


def _save(path: str, backup: Backup) -> None:
    facts = dict(
        backup.facts, format=FORMAT, groups={name: len(each) for name, each in backup.arrays.items()}
    )
    entries = {f"{name}-{at}": array for name, each in backup.arrays.items() for at, array in enumerate(each)}
    with open(path, "wb") as file:
        np.savez(file, facts=np.array(json.dumps(facts)), **entries)
        file.flush()
        os.fsync(file.fileno())


def load(path: str) -> Backup:
    """Reads it all, so that each array's checksum is tested."""
    with open(path, "rb") as file, np.load(file, allow_pickle=False) as entries:
        facts = json.loads(str(entries["facts"]))
        if facts["format"] != FORMAT:
            raise ValueError(f"it has format {facts['format']}")
        facts.setdefault("saved", os.path.getmtime(path))
        groups = facts.pop("groups").items()
        return Backup(facts, {name: [entries[f"{name}-{at}"] for at in range(size)] for name, size in groups})
