"""Enters in a run's traces what one attempt reads and writes."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from launcher.inside.safe_train_inside.observer.sources import checksum
from launcher.inside.safe_train_inside.protocol import Used, Wrote
from launcher.model.run import Attempt
from launcher.model.traces import Traces, Written
from launcher.record.paths import home

_MOST_FILES = 20_000
# What libraries keep for themselves.
_CACHE = re.compile(
    r"^/(dev|proc|sys)/|[/\\](\.cache|__pycache__|\.git|\.triton|\.nv|torchinductor_\w+|__autograph\w*\.py"
    r"|\.keras(?=[/\\])|keras\.json|fontlist-\w+\.json|[^/\\]*\.lock)([/\\]|$)"
)


def files_read(attempts: Sequence[Attempt]) -> set[str] | None:
    """The real paths that the job's own Python was seen to read. None if nothing could be seen."""
    if all(each.watched is None for each in attempts):
        return None
    used = [event for each in attempts for event in each.events(Used)]
    return {os.path.realpath(path) for event in used for path in (*event.inputs, *event.modules)}


class FileTracer:
    def __init__(self, traces: Traces, attempt: int, folder: Path, known: Iterable[Path]) -> None:
        """`known` has the scripts and configs that were found without running the job."""
        self._traces, self._attempt = traces, attempt
        self._folder, self._state = os.path.join(folder, ""), os.path.join(home(), "")
        self._sources = traces.sources[str(attempt)] = {os.path.abspath(p): checksum(p) for p in known}

    def used(self, event: Used) -> None:
        inputs = {path: each for path, each in event.inputs.items() if path.startswith(self._folder)}
        for path, each in {**inputs, **event.modules}.items():
            if len(self._sources) < _MOST_FILES and self._matters(path):
                self._sources.setdefault(path, each)
        self._traces.variables = sorted({*self._traces.variables, *event.variables})[:_MOST_FILES]

    def wrote(self, event: Wrote) -> bool:
        """Whether it is a sign of work. A tracker goes on writing beside a job that hangs."""
        written = self._traces.written
        if not event.path or (event.path not in written and len(written) >= _MOST_FILES):
            self._traces.overflowed = True
        elif self._matters(event.path):
            entry = written.setdefault(event.path, Written())
            entry.step = event.step
            if self._attempt not in entry.attempts:
                entry.attempts.append(self._attempt)
                entry.appended += [self._attempt] * event.appends
            elif not event.appends and self._attempt in entry.appended:
                entry.appended.remove(self._attempt)
        return "wandb" not in event.path

    def _matters(self, path: str) -> bool:
        return not path.startswith(self._state) and not _CACHE.search(path.removeprefix(self._folder[:-1]))
