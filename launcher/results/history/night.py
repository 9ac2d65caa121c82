"""The runs that a report covers."""

import re
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from launcher.errors import UserError
from launcher.model.run import moment
from launcher.results.history.labels import Label
from launcher.results.history.records import Records
from launcher.results.history.summary import Outcome, Summary
from launcher.results.history.sweeps import Sweep, find_sweeps
from launcher.units import parse_duration

_NIGHT = 24 * 3600


@dataclass(frozen=True)
class Unstarted:
    label: Label
    command: list[str]
    reason: str  # why it was refused; empty while it is queued
    hindrance: str = ""  # why a queued one cannot start

    @property
    def job(self) -> int:
        return self.label.job


@dataclass(frozen=True)
class Night:
    since: float
    runs: list[Summary]  # oldest first
    unstarted: list[Unstarted]
    sweeps: list[Sweep]
    earlier: bool = False  # nothing ran in the last day, so this is the last day on which something did

    @property
    def outcomes(self) -> Counter[Outcome]:
        return Counter(brief.outcome for brief in self.runs)

    @property
    def finished(self) -> int:
        return sum(brief.status == "succeeded" for brief in self.runs)

    @property
    def seconds_lost(self) -> float:
        return sum(brief.seconds_lost for brief in self.runs)

    @property
    def failed_attempts(self) -> int:
        return sum(len(brief.causes) for brief in self.runs)


def find_night(
    records: Records, since: float | None, unstarted_jobs: Callable[[float], list[Unstarted]]
) -> Night:
    start, earlier = time.time() - _NIGHT if since is None else since, False
    runs = records.since(start)
    if not runs and since is None:
        latest = next(filter(None, (records.summary(run_id) for _, run_id in records.written())), None)
        if latest and latest.ended:
            start, earlier = moment(latest.ended) - _NIGHT, True
            runs = records.since(start)
    unstarted = unstarted_jobs(start)
    return Night(
        start, runs, unstarted, find_sweeps(records, runs, [job.label for job in unstarted]), earlier
    )


def parse_since(text: str, now: datetime) -> float:
    """`12h` ago, the last time that it was `18:00`, or a date with or without a time."""
    try:
        if clock := re.fullmatch(r"(\d\d?):(\d\d)", text):
            start = now.replace(hour=int(clock[1]), minute=int(clock[2]), second=0, microsecond=0)
            return (start - timedelta(days=start > now)).timestamp()
        if "-" in text:
            start = datetime.fromisoformat(text.replace("Z", "+00:00"))
            if start.timestamp() > now.timestamp():
                raise UserError(f"--since {text} is in the future. Name a time that has passed.")
            return max(start.timestamp(), _NIGHT)
        # Windows has no local time for the first hours of 1970.
        return max(now.timestamp() - parse_duration(text), _NIGHT)
    except (ValueError, OverflowError, OSError):
        raise UserError(
            f"--since: `{text}` is not a time. Write it like 12h, 3d, 18:00 or 2026-03-01."
        ) from None
