"""Reads the runs on record. A run whose launcher died is read as interrupted."""

import os
import time
from bisect import insort
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import msgspec

from launcher.diagnosis.position import Position
from launcher.errors import UserError
from launcher.model.run import Run, moment
from launcher.record.document import from_json
from launcher.record.files import read_whole
from launcher.record.liveness import is_live, last_heard
from launcher.record.paths import RunPaths, home
from launcher.results.history.labels import read_label
from launcher.results.history.running import progress_of
from launcher.results.history.summary import Summary, summarize
from launcher.system.console import warn

DIED = "Its launcher was killed, or the machine went down."
NEVER_STARTED = "Its Slurm job ended before the run could start."
# What a record of the right shape may still raise.
_DAMAGE = (msgspec.ValidationError, ValueError, KeyError, TypeError, AttributeError, OverflowError)


class Records:
    """Passes over records that it cannot read, and notes them in `unreadable`."""

    def __init__(self) -> None:
        self.folder = home() / "runs"
        self.unreadable: dict[str, str] = {}  # id -> why

    def ids(self) -> list[str]:
        try:
            return [name for name in os.listdir(self.folder) if not name.startswith(".")]
        except FileNotFoundError:
            return []
        except OSError as error:
            raise UserError(f"Cannot read {self.folder} ({error.strerror}). Check SAFE_TRAIN_HOME.") from None

    def written(self) -> list[tuple[float, str]]:
        """When each record was last written, with its id, the latest first."""
        found = []
        for run_id in self.ids():
            try:
                found.append((self._path(run_id).stat().st_mtime, run_id))
            except (FileNotFoundError, NotADirectoryError):  # just begun, or just pruned
                continue
            except OSError as error:
                self.unreadable[run_id] = str(error.strerror)
        return sorted(found, reverse=True)

    def newest(self, limit: int) -> list[Summary]:
        """By the time of their start."""
        best: list[Summary] = []
        for written, run_id in self.written():
            # No run starts after its record was written, so the rest need not be read.
            if len(best) == limit and written + 1 < moment(best[-1].started):
                break
            if brief := self.summary(run_id):
                insort(best, brief, key=lambda each: -moment(each.started))
                del best[limit:]
        return best

    def since(self, start: float) -> list[Summary]:
        """The runs that ended after `start` or have yet to, oldest first."""
        found = []
        for written, run_id in self.written():
            with suppress(OSError):
                if written < start and b'"running"' not in read_whole(self._path(run_id)):
                    continue
            brief = self.summary(run_id)
            if brief and (not brief.ended or moment(brief.ended) >= start):
                found.append(brief)
        return sorted(found, key=lambda brief: moment(brief.started))

    def summary(self, run_id: str) -> Summary | None:
        found = self.run(run_id) if os.path.lexists(self._path(run_id)) else None
        return found[1] if found else None

    def run(self, run_id: str) -> tuple[Run, Summary] | None:
        """The whole record, with its summary."""
        try:
            run = self._read(run_id)
            brief = summarize(run, time.time())
            msgspec.convert(brief.settings.get("args", []), list[str])
            msgspec.convert(brief.settings.get("env", {}), dict[str, str])
        except (OSError, *_DAMAGE) as error:
            self.unreadable[run_id] = _why(error)
            return None
        if label := read_label(run_id):
            brief = replace(brief, job=label.job, name=label.name, sweep=label.sweep, values=label.values)
        return run, brief

    def progress(self, brief: Summary) -> Position | None:
        found = self.run(brief.id) if brief.outcome == "running" else None
        return progress_of(found[0]) if found else None

    def warning(self) -> str | None:
        """One for all the records that were passed over."""
        if not self.unreadable:
            return None
        (run_id, why), others = max(self.unreadable.items()), len(self.unreadable) - 1
        more = f", and {others} more" if others else ""
        return f"Passed over the record in {self.folder / run_id} ({why}){more}."

    def warn(self) -> None:
        if warning := self.warning():
            warn(warning)

    def _path(self, run_id: str) -> Path:
        return RunPaths(self.folder / run_id).record

    def _read(self, run_id: str) -> Run:
        data = read_whole(self._path(run_id))
        run = replace(from_json(data), id=run_id)
        if run.status != "running" or is_live(run):
            return run
        if read_whole(self._path(run_id)) != data:  # it ended in good order just now
            return self._read(run_id)
        ended = datetime.fromtimestamp(last_heard(run)).astimezone().isoformat(timespec="milliseconds")
        for attempt in run.attempts:
            attempt.ended = attempt.ended or ended
        reason = DIED if run.pid or run.attempts else NEVER_STARTED
        return replace(run, status="interrupted", ended=ended, reason=reason)


def _why(error: BaseException) -> str:
    if isinstance(error, OSError):
        return str(error.strerror)
    return str(error) if "newer safe-train" in str(error) else "it is damaged"
