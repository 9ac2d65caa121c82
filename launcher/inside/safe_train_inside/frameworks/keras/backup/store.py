"""The backups on disk: FOLDER/PLACE/DETAILS-NUMBER/{latest,previous}.npz, and a claim for each attempt."""

import contextlib
import errno
import itertools
import json
import os
import shutil
from typing import Any, Dict, List, NamedTuple, Optional

from ..library import np
from .identity import Identity

FORMAT = 1
_ATTEMPT = ("SAFE_TRAIN_RUN", "SAFE_TRAIN_ATTEMPT", "SLURM_RESTART_COUNT")
# The job's own files come first.
_SPARE_BYTES = 256 << 20
# What a run's backups may take unasked: so much, and no more than this share of the disk's free space.
MOST_BYTES, _MOST_SHARE = 2 << 30, 0.1


class Backup(NamedTuple):
    facts: Dict[str, Any]
    arrays: Dict[str, List[Any]]


class Slot:
    """The folder of one call of fit. No two calls in an attempt get the same one.

    A `loose` one may take over the backup of a fit that differs in its details.
    """

    def __init__(self, folder: str, who: Identity, loose: bool) -> None:
        self.who, self._root = who, folder
        place = os.path.join(folder, who.place)
        os.makedirs(place, exist_ok=True)
        known = os.listdir(place)
        names = (f"{who.details}-{number}" for number in itertools.count(1))
        name = next(name for name in names if _claim(os.path.join(place, name)))
        self._folder = self._source = os.path.join(place, name)
        self.is_exact = True
        if loose and len(known) == 1 and name not in known and _claim(os.path.join(place, known[0])):
            self._source, self.is_exact = os.path.join(place, known[0]), False

    def read(self) -> Optional[Backup]:
        """The newest that is whole. Raises only if there are some and none is."""
        paths = [os.path.join(self._source, name) for name in ("latest.npz", "previous.npz")]
        paths = [path for path in paths if os.path.exists(path)]
        backup = None
        for path in paths:
            try:
                backup = load(path)
                break
            except Exception:
                if path == paths[-1]:
                    raise
        if not self.is_exact and not (backup and backup.facts["finished"]):
            # It is the same fit under new details, and the place must go on knowing only one.
            for path in paths:
                os.replace(path, os.path.join(self._folder, os.path.basename(path)))
            shutil.rmtree(self._source, ignore_errors=True)
        return backup

    def has_room(self, size: int) -> bool:
        files = [os.path.join(folder, name) for folder, _, names in os.walk(self._root) for name in names]
        used = sum(map(os.path.getsize, files))
        return used + size <= min(MOST_BYTES, _MOST_SHARE * (shutil.disk_usage(self._root).free + used))

    def write(self, backup: Backup, keep_previous: bool) -> None:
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


def _claim(folder: str) -> bool:
    os.makedirs(folder, exist_ok=True)
    try:
        os.mkdir(
            os.path.join(folder, "-".join(["claimed", *(os.environ.get(name, "") for name in _ATTEMPT)]))
        )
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
