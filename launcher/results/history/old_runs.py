"""Which runs may be pruned, and their removal."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from launcher.model.run import moment
from launcher.record.paths import RunPaths
from launcher.results.history.records import Records


@dataclass(frozen=True)
class OldRun:
    folder: Path
    bytes: int
    checkpoints: tuple[str, ...]  # its folders that hold files, which may be the only copy


class Spared(Enum):
    LATEST = auto()
    YOUNG = auto()
    LIVE = auto()
    UNREADABLE = auto()
    LINKED = auto()


def old_runs(
    records: Records, older_than: float, keep: int, spare: Callable[[str, Spared], None] = lambda *_: None
) -> Iterator[OldRun]:
    """Oldest first. `spare` hears of each of the others."""
    before, inside = time.time() - older_than, records.folder.resolve()
    for place, (written, run_id) in reversed([*enumerate(records.written())]):
        folder = records.folder / run_id
        if written > before or place < keep:
            spare(run_id, Spared.YOUNG if written > before else Spared.LATEST)
        elif not (brief := records.summary(run_id)):
            spare(run_id, Spared.UNREADABLE)
        elif not brief.ended or moment(brief.ended) > before:
            spare(run_id, Spared.YOUNG if brief.ended else Spared.LIVE)
        elif folder.resolve() != inside / run_id:
            spare(run_id, Spared.LINKED)
        else:
            yield _weigh(folder)


def _weigh(folder: Path) -> OldRun:
    size = 0
    holders: set[str] = set()

    def unreadable(error: OSError) -> None:
        holders.update(Path(error.filename).relative_to(folder).parts[:1])

    for place, _, names in os.walk(folder, onerror=unreadable):
        for name in names:
            holders.update(Path(place).relative_to(folder).parts[:1])
            try:
                size += os.lstat(os.path.join(place, name)).st_size
            except OSError:  # another prune was quicker
                continue
    return OldRun(folder, size, tuple(sorted(holders)))


def remove(old: OldRun) -> None:
    """Raises OSError. The record goes last, so that a run half removed is found again."""
    record = RunPaths(old.folder).record
    for entry in sorted(old.folder.iterdir(), key=lambda entry: entry == record):
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink(missing_ok=True)
    old.folder.rmdir()
