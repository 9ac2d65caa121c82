"""Brings entries up to date once their worker is gone, be it by SIGKILL or a reboot."""

import time
from dataclasses import replace
from datetime import datetime

from launcher.batch.queue.entry import Entry
from launcher.batch.queue.store import Store
from launcher.batch.slurm.commands import job_state
from launcher.batch.slurm.ticket import read_record
from launcher.model.run import Run
from launcher.record.liveness import is_live

# Another machine's files may take this long to show.
_BENEFIT_OF_DOUBT = 5 * 60
# A launcher records that it was stopped, and only then learns that its job is requeued.
_TIME_TO_REQUEUE = 5 * 60
KEPT_DAYS = 30


def settle(store: Store, slurm: bool = True) -> list[Entry]:
    """Every entry, as it really stands. Without `slurm`, submitted jobs are not asked after."""

    def settled(entry: Entry) -> Entry:
        if not entry.active or (entry.state == "submitted" and not slurm) or _is_tended(entry):
            return entry
        return concluded(entry, read_record(entry.run))

    return [entry for number in store.ids() if (entry := store.change(number, settled))]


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
    return entry.ended_as("interrupted", "Its launcher was killed, or the machine went down.")


def forget_old(store: Store) -> None:
    """A failed job's environment is kept for a retry, but not for ever."""
    for entry in store.entries():
        if entry.over and _age(entry.ended) > KEPT_DAYS * 86400:
            store.remove(entry.id)
    store.remove_remains()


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


def _age(moment: str | None) -> float:
    return time.time() - datetime.fromisoformat(moment).timestamp() if moment else 0
