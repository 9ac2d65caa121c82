"""What a user can do to a job of the queue. Each returns the words for what it did."""

import os
from collections.abc import Callable
from dataclasses import replace

from launcher.batch.queue.entry import Entry
from launcher.batch.queue.owner import Owner
from launcher.batch.queue.store import Store
from launcher.batch.slurm import commands
from launcher.batch.slurm.script import Resources
from launcher.batch.slurm.submission import Submission, check
from launcher.batch.slurm.ticket import read_record
from launcher.errors import UserError
from launcher.model.run import now
from launcher.record.paths import new_id


def cancel(store: Store, number: int) -> str:
    def cancelled(entry: Entry) -> Entry:
        if entry.over:
            raise UserError(f"Job {number} has ended already ({entry.state}), so there is nothing to cancel.")
        return entry.ended_as("cancelled") if entry.state == "queued" else replace(entry, stop="cancelled")

    entry = _change(store, number, cancelled)
    if entry.over:
        return f"Job {number} is cancelled."
    if entry.state == "submitted":
        run = read_record(entry.run)
        if slurm_job := entry.slurm_job or (run and run.slurm_job):
            commands.cancel(slurm_job)
        return f"Job {number} is cancelled in Slurm."
    return f"Job {number} has been told to stop, and has the ladder's stop_grace to save its work."


def retry(store: Store, number: int) -> str:
    def queued(entry: Entry) -> Entry:
        if not entry.over:
            raise UserError(f"Job {number} is still {entry.state}. Cancel it first, or wait for its end.")
        if entry.state == "succeeded":
            raise UserError(f"Job {number} succeeded, so its environment was dropped. Add it again.")
        store.order(number)
        return entry.queued_again(entry.run if entry.state == "interrupted" else None)

    run = _change(store, number, queued).run
    return f"Job {number} is queued again, " + (f"to go on with run {run}." if run else "as a new run.")


def clear(store: Store, number: int) -> str:
    """Also for an entry that cannot be read."""
    entry = store.get(number)
    if number not in store.ids():
        raise _unknown(number)
    if entry and not entry.over:
        raise UserError(f"Job {number} is still {entry.state}. Cancel it first.")
    store.remove(number)
    return f"Job {number} is cleared."


def submission_of(store: Store, entry: Entry, resources: Resources) -> Submission:
    order = store.order(entry.id)
    return Submission(check(order.job, order.options), resources, entry.run or new_id())


def submit(
    store: Store, entry: Entry, submission: Submission, warn: Callable[[str, str], None]
) -> str | None:
    """None if another runner has taken the job. If sbatch refuses, the job stays queued."""
    mine = replace(
        entry, state="submitted", run=submission.run_id, owner=Owner.of(os.getpid()), started=now()
    )
    if not store.put(mine):
        return None
    try:
        slurm_job = submission.submit(warn)
    except UserError:
        store.change(entry.id, lambda e: e.ended_as("cancelled") if e.stop else e.queued_again(entry.run))
        raise
    if _change(store, entry.id, lambda e: replace(e, slurm_job=slurm_job)).stop:
        commands.cancel(slurm_job)
    return f"Job {entry.id} is Slurm job {slurm_job}, run {submission.run_id}."


def _change(store: Store, number: int, how: Callable[[Entry], Entry]) -> Entry:
    if entry := store.change(number, how):
        return entry
    raise _unknown(number)


def _unknown(number: int) -> UserError:
    return UserError(f"The queue has no job {number}. See `safe-train queue list`.")
