"""The jobs of the queue, for the verbs that speak of runs."""

import shlex
import time
from typing import Any

from launcher.batch.queue.listing import Listing, describe_runners
from launcher.batch.queue.naming import Names, is_one_number, unknown
from launcher.batch.queue.settling import settle, settle_one
from launcher.batch.queue.store import Store
from launcher.batch.queue.turns import blocked
from launcher.errors import UserError
from launcher.model.run import moment
from launcher.record.paths import RunPaths, home
from launcher.results.history.labels import read_label
from launcher.results.history.night import Unstarted
from launcher.results.history.records import Records
from launcher.results.report.words import numbers, one_line, visible

_SHORTEST_PART = 6  # the random end of a run's id, which may be all digits
_POLL = 0.5


def job_or_run(records: Records, word: str | None) -> int | str | None:
    """The id of the job's run, the job's number if it has no run, or else the word as it is."""
    store = Store()
    if not word or not store.folder.is_dir() or word in (run_ids := records.ids()):
        return word
    is_number = is_one_number(word)
    ids = [int(word)] if is_number else Names(store).named.get(word, [])
    if len(ids) == 1 and (entry := settle_one(store, ids[0])):
        return entry.run if entry.run and RunPaths.of(entry.run).record.exists() else entry.id
    cleared = {}
    if len(ids) < 2:
        labels = ((run_id, read_label(run_id)) for run_id in sorted(run_ids))
        cleared = {
            label.job: run for run, label in labels if label and (label.job in ids or label.name == word)
        }
    if len(several := cleared or ids) > 1:
        raise UserError(f"`{word}` is the name of {numbers(several)}. Give the number of one.")
    if not cleared and is_number and len(word) < _SHORTEST_PART:
        raise UserError(f"There is no job {word}. See `safe-train queue list`, or give more of a run's id.")
    return next(iter(cleared.values()), word)


def without_run(number: int) -> tuple[str, dict[str, Any]]:
    """How such a job stands, in words and as JSON."""
    entries = settle(Store())
    if not (entry := entries.get(number)):
        raise unknown(number)
    listing = Listing(entries)
    lines = [
        f"Job {number} ({entry.state}) has no run on record. {visible(listing.note(entry))}".strip(),
        f"  Command   {one_line(shlex.join(entry.command), 2000)}",
        f"  Folder    {one_line(entry.folder, 2000)}",
    ]
    return "\n".join(lines + [describe_runners()] * (entry.state == "queued")), listing.document(entry)


def await_run(number: int) -> str | None:
    """None if the job ends without one."""
    store = Store()
    while entry := settle_one(store, number):
        if entry.run and RunPaths.of(entry.run).record.exists():
            return entry.run
        if entry.over:
            break
        time.sleep(_POLL)
    return None


def unstarted_jobs(since: float) -> list[Unstarted]:
    """Those that have no record, and that a report of runs alone would pass over."""
    store = Store()
    stored = store.entries() if (home() / "queue").is_dir() else []
    entries = {e.id: (settle_one(store, e.id) or e) if e.active else e for e in stored}
    hindrances = blocked(entries)
    return [
        Unstarted(entry.label, entry.command, entry.reason, hindrances.get(entry.id, ""))
        for entry in entries.values()
        if not entry.run
        and (
            entry.state == "queued"
            or (entry.state == "failed" and moment(entry.ended or entry.added) >= since)
        )
    ]
