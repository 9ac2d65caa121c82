"""Reads the runs on record. A run whose launcher died is read as interrupted."""

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any, TypedDict, get_type_hints

import msgspec

from launcher.diagnosis.position import Position
from launcher.errors import UserError
from launcher.model.run import Attempt, Run, moment
from launcher.record.document import FORMAT, from_json
from launcher.record.liveness import is_live, last_heard
from launcher.record.paths import RunPaths, home
from launcher.results.history.labels import read_label
from launcher.results.history.running import progress_of
from launcher.results.history.summary import Summary, summarize

DIED = "Its launcher was killed, or the machine went down."
NEVER_STARTED = "Its Slurm job ended before the run could start."
# What JSON of the wrong shape raises.
_DAMAGE = (
    msgspec.MsgspecError,
    ValueError,
    KeyError,
    TypeError,
    AttributeError,
    OverflowError,
    RecursionError,
)
_RECORD = RunPaths.of("").record.name


def _outline(shape: type, **parts: Any) -> Any:
    return TypedDict(shape.__name__, get_type_hints(shape) | parts, total=False)  # type: ignore[operator]


# The cards' samples are most of a record and no summary needs them, so they stay unparsed.
_BRIEF = msgspec.json.Decoder(
    _outline(Run, format=int, attempts=list[_outline(Attempt, cards=msgspec.Raw)])  # type: ignore[misc]
)


class Records:
    """Passes over records that it cannot read, and notes them in `unreadable`."""

    def __init__(self) -> None:
        self.folder = home() / "runs"
        self.unreadable: dict[str, str] = {}  # id -> why
        self._prefix = f"{self.folder}{os.sep}"  # pathlib is too slow for thousands of runs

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
                found.append((os.stat(self._path(run_id)).st_mtime, run_id))
            except (FileNotFoundError, NotADirectoryError):  # just begun, or just pruned
                continue
            except OSError as error:
                self.unreadable[run_id] = str(error.strerror)
        return sorted(found, reverse=True)

    def newest(self, limit: int) -> list[Summary]:
        """By the time of their start."""
        import heapq

        best: list[tuple[float, str, Summary]] = []
        for written, run_id in self.written():
            # No run starts after its record was written, so the rest need not be read.
            if len(best) == limit and written + 1 < best[0][0]:
                break
            if brief := self.summary(run_id):
                push: Callable[..., object] = heapq.heappushpop if len(best) == limit else heapq.heappush
                push(best, (moment(brief.started), run_id, brief))
        return [brief for _, _, brief in sorted(best, reverse=True)]

    def since(self, start: float) -> list[Summary]:
        """The runs that ended after `start` or have yet to, oldest first."""
        found = []
        for run_id in self.ids():
            brief = self.summary(run_id, written_after=start)
            if brief and (not brief.ended or moment(brief.ended) >= start):
                found.append(brief)
        return sorted(found, key=lambda brief: moment(brief.started))

    def summary(self, run_id: str, written_after: float = 0) -> Summary | None:
        """None also for a run that was over before `written_after`."""
        try:
            data, written = self._read(run_id)
            if written < written_after and b'"running"' not in data:
                return None
            record = None
            with suppress(msgspec.DecodeError):  # the full reading below takes it, or says what is wrong
                record = _BRIEF.decode(data) | {"id": run_id}
            if not record or record["format"] > FORMAT or record["status"] == "running":
                record = self.record(run_id)
            brief = self._summarize(record)
            msgspec.convert(brief.settings.get("args", []), list[str])
            msgspec.convert(brief.settings.get("env", {}), dict[str, str])
            return brief
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, *_DAMAGE) as error:
            self.unreadable[run_id] = _why(error)
            return None

    def record(self, run_id: str) -> dict[str, Any]:
        """The record's JSON. Raises OSError, or one of _DAMAGE."""
        data, _ = self._read(run_id)
        run = from_json(data)
        record: dict[str, Any] = json.loads(data) | {"id": run_id}
        if run.status != "running" or is_live(run):
            return record
        if self._read(run_id)[0] != data:  # it ended in good order just now
            return self.record(run_id)
        ended = datetime.fromtimestamp(last_heard(run)).astimezone().isoformat(timespec="milliseconds")
        for attempt in record["attempts"]:
            attempt["ended"] = attempt["ended"] or ended
        return record | {
            "status": "interrupted",
            "ended": ended,
            "reason": DIED if run.pid or run.attempts else NEVER_STARTED,
        }

    def run(self, run_id: str) -> tuple[Run, Summary] | None:
        """The whole record, with its summary."""
        try:
            record = self.record(run_id)
            return msgspec.convert(record, Run), self._summarize(record)
        except (OSError, *_DAMAGE) as error:
            self.unreadable[run_id] = _why(error)
            return None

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

    def _summarize(self, record: dict[str, Any]) -> Summary:
        brief = summarize(record, time.time())
        if label := read_label(brief.id, self.folder):
            brief.job, brief.name, brief.sweep, brief.values = (
                label.job,
                label.name,
                label.sweep,
                label.values,
            )
        return brief

    def _path(self, run_id: str) -> str:
        return f"{self._prefix}{run_id}{os.sep}{_RECORD}"

    def _read(self, run_id: str) -> tuple[bytes, float]:
        """A record is replaced and never rewritten, so its size holds while it is open."""
        try:
            descriptor = os.open(self._path(run_id), os.O_RDONLY)
        except PermissionError:  # Windows keeps readers out for the instant of a rename
            time.sleep(0.05)
            descriptor = os.open(self._path(run_id), os.O_RDONLY)
        try:
            status = os.fstat(descriptor)
            return os.read(descriptor, status.st_size), status.st_mtime
        finally:
            os.close(descriptor)


def _why(error: BaseException) -> str:
    if isinstance(error, OSError):
        return str(error.strerror)
    return str(error) if "newer safe-train" in str(error) else "it is damaged"
