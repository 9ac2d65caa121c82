"""Brings entries up to date once their worker is gone, be it by SIGKILL or a reboot."""

import shutil
from dataclasses import replace

from launcher.batch.queue.entry import Entry
from launcher.batch.queue.store import Store
from launcher.model.run import Run, seconds_between
from launcher.record.document import read_record
from launcher.record.liveness import is_live
from launcher.record.paths import RunPaths
from launcher.results.history.records import DIED
from launcher.system.slurm import job_state

# Another machine's files may take this long to show.
_BENEFIT_OF_DOUBT = 5 * 60
# A launcher records that it was stopped, and only then learns that its job is requeued.
_TIME_TO_REQUEUE = 5 * 60


def settle(store: Store) -> dict[int, Entry]:
    """Every entry by its number, as it really stands."""
    return {number: entry for number in store.ids() if (entry := settle_one(store, number))}


def settle_one(store: Store, number: int) -> Entry | None:
    def settled(entry: Entry) -> Entry:
        if not entry.active or _is_tended(entry):
            return entry
        if entry.state == "submitted" and _was_turned_away(store, entry):
            shutil.rmtree(RunPaths.of(entry.run or "").folder, ignore_errors=True)
            return entry.ended_as("cancelled") if entry.stop else entry.queued_again(None)
        return concluded(entry, read_record(entry.run))

    return store.change(number, settled)


def _was_turned_away(store: Store, entry: Entry) -> bool:
    """Whether Slurm gave up a job because of one that it waits for. Its run then holds nothing."""
    run = read_record(entry.run) if entry.after else None
    if not run or run.attempts or run.status == "succeeded":
        return False
    return not all(earlier and _has_succeeded(earlier) for earlier in map(store.get, entry.after))


def _has_succeeded(entry: Entry) -> bool:
    run = read_record(entry.run) if entry.active else None
    return entry.is_done or (run is not None and run.status == "succeeded")


def concluded(entry: Entry, run: Run | None) -> Entry:
    """What has become of a job whose launcher has ended."""
    if run and run.status in ("succeeded", "failed"):
        return replace(entry.ended_as(run.status, run.reason, run.exit_code), ended=run.ended)
    if entry.stop == "cancelled":
        return entry.ended_as("cancelled", exit_code=run.exit_code if run else None)
    if entry.state == "waiting":
        return entry.queued_again(entry.run)
    if run and run.status == "interrupted":
        return replace(entry.ended_as("interrupted", run.reason, run.exit_code), ended=run.ended)
    if entry.state == "submitted":
        return entry.ended_as(
            "interrupted", "Slurm has no such job any more." if run else "It was not submitted."
        )
    return entry.ended_as("interrupted", DIED)


def _is_tended(entry: Entry) -> bool:
    owner = entry.owner
    if owner and owner.is_here and not entry.slurm_job:
        if owner.is_alive():
            return True
        if entry.state != "submitted":
            return False
    run = read_record(entry.run)
    if run and is_live(run):
        return True
    if entry.slurm_job:
        just_stopped = run and run.status == "interrupted" and _age(run.ended) < _TIME_TO_REQUEUE
        state = job_state(entry.slurm_job) if just_stopped else None
        return state is not None and not state.ended
    return owner is not None and not owner.is_here and _age(entry.started) < _BENEFIT_OF_DOUBT


def _age(since: str | None) -> float:
    return seconds_between(since, None) if since else 0
