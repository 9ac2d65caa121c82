"""Some scripts refuse to start in an output folder that has files, such as those of the attempt before."""

import os
import re
from itertools import count
from pathlib import Path

from launcher.inside.safe_train_inside.protocol import Died
from launcher.model.failure import Kind
from launcher.model.run import Attempt
from launcher.model.traces import Traces

NOT_EMPTY = re.compile(r"(not|n't|must be|should be) (an? )?empty|non-?empty", re.IGNORECASE)
_REFUSAL = re.compile(
    rf"^(?=.*(dir|folder|path)).*({NOT_EMPTY.pattern}|already exists)|FileExistsError", re.IGNORECASE
)
_EVENTS = "events.out.tfevents."  # TensorBoard's logs are written in C, unseen


def refusal(attempt: Attempt) -> str:
    """The error with which a retry refused to start, if it did."""
    if attempt.number == 1 or attempt.kind is not Kind.OTHER or attempt.steps:
        return ""
    errors = (f"{each.error}: {each.message}" for each in attempt.events(Died))
    return next(filter(_REFUSAL.search, errors), "")


def own_folders(traces: Traces, working: Path, since: float) -> list[Path]:
    """The folders that hold nothing but what this run wrote."""

    def is_ours(file: Path) -> bool:
        seen = traces.has_written(str(file)) or file.name.startswith(_EVENTS)
        return seen and file.lstat().st_mtime >= since

    found: list[Path] = []
    for folder in sorted({Path(path).parent for path in traces.written if path}):
        if not folder.is_symlink() and not working.is_relative_to(folder):
            files = (Path(place, name) for place, _, names in os.walk(folder) for name in names)
            first = next(files, None)
            if first and is_ours(first) and all(map(is_ours, files)):
                found.append(folder)
    return [each for each in found if not set(each.parents).intersection(found)]


def set_aside(folder: Path, attempt: int, leave_empty: bool) -> Path:
    names = (f"{folder.name}.attempt-{attempt}{f'-{number}' * (number > 1)}" for number in count(1))
    aside = folder.rename(next(each for each in map(folder.with_name, names) if not os.path.lexists(each)))
    if leave_empty:
        folder.mkdir()
    return aside
