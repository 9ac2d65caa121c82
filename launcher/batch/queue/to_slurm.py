"""Hands the queued jobs to Slurm, with their dependencies."""

import os
from dataclasses import replace

from launcher.batch.queue import turns
from launcher.batch.queue.actions import change
from launcher.batch.queue.control import is_paused
from launcher.batch.queue.entry import Entry
from launcher.batch.queue.owner import Owner
from launcher.batch.queue.settling import settle, settle_one
from launcher.batch.queue.store import Store
from launcher.batch.slurm.script import Resources
from launcher.batch.slurm.submission import Submission, check
from launcher.errors import LAUNCHER_ERROR, UserError
from launcher.model.run import now
from launcher.record.paths import new_id
from launcher.results.history.labels import write_label
from launcher.system import slurm
from launcher.system.console import tell, warn


def submit_all(store: Store, resources: Resources, dry_run: bool) -> int:
    """Returns the exit code."""
    if is_paused() and not dry_run:
        raise UserError("The queue is paused. Go on with: safe-train queue resume")
    entries = settle(store)
    if not any(entry.state == "queued" for entry in entries.values()):
        tell("No job is queued. Add one with: safe-train queue add -- COMMAND")
    refusals = turns.blocked(entries)
    shown: set[int] = set()
    for entry in turns.in_order(entries):
        try:
            order, after = store.order(entry.id), _slurm_jobs(store, entry, shown)
            checked = check(order.job, order.options)
            submission = Submission(checked, resources, entry.run or new_id(), entry.name, after)
            if dry_run:
                print(submission.describe())
                shown.add(entry.id)
            elif slurm_job := _submit(store, entry, submission):
                tell(f"Job {entry.id} is Slurm job {slurm_job}, run {submission.run_id}.")
        except UserError as error:
            refusals[entry.id] = str(error)
    for number, why in sorted(refusals.items()):
        tell(f"Job {number} stays queued. {why}", "bad")
    return LAUNCHER_ERROR if refusals else 0


def _slurm_jobs(store: Store, entry: Entry, shown: set[int]) -> dict[str, str]:
    """Those that it must wait for, each with its run. A dry run's have no id yet."""
    after = {}
    for number in entry.after:
        earlier = settle_one(store, number)
        if number in shown:
            after[f"ID-OF-JOB-{number}"] = ""
        elif earlier and earlier.state == "submitted" and earlier.slurm_job:
            after[earlier.slurm_job] = earlier.run or ""
        elif not earlier or not earlier.is_done:
            raise UserError(f"It waits for job {number}, which Slurm does not have.")
    return after


def _submit(store: Store, entry: Entry, submission: Submission) -> str | None:
    """None if another runner has taken the job. If sbatch refuses, the job stays queued."""
    me = Owner.of(os.getpid())
    if not store.put(replace(entry, state="submitted", run=submission.run_id, owner=me, started=now())):
        return None
    try:
        slurm_job = submission.submit(warn)
    except UserError:
        store.change(entry.id, lambda e: e.ended_as("cancelled") if e.stop else e.queued_again(entry.run))
        raise
    write_label(submission.run_id, entry.label)
    if change(store, entry.id, lambda e: replace(e, slurm_job=slurm_job)).stop:
        slurm.cancel(slurm_job)
    return slurm_job
