"""What a user can do to a job of the queue. Each returns the words for what it did."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from launcher.batch.queue import turns
from launcher.batch.queue.adding import Placing, demand_of, usable_values
from launcher.batch.queue.control import set_paused
from launcher.batch.queue.entry import Entry, Order
from launcher.batch.queue.grid import fill, filled, keys_in
from launcher.batch.queue.naming import Names, checked_name, unknown
from launcher.batch.queue.store import Store
from launcher.batch.slurm.submission import check
from launcher.errors import UserError
from launcher.record.document import read_record
from launcher.system import slurm

# With any other option changed, the rung and checkpoint of the earlier attempts may no longer fit.
_SAME_RUN = {"wait", "share", "min_free", "max_attempts", "report", "require_gpu"}


def cancel(store: Store, number: int) -> str:
    def cancelled(entry: Entry) -> Entry:
        if entry.over:
            raise UserError(f"Job {number} has ended already ({entry.state}), so there is nothing to cancel.")
        return entry.ended_as("cancelled") if entry.state == "queued" else replace(entry, stop="cancelled")

    entry = change(store, number, cancelled)
    if entry.over:
        return f"Job {number} is cancelled."
    if entry.state == "submitted":
        run = read_record(entry.run)
        if slurm_job := entry.slurm_job or (run and run.slurm_job):
            slurm.cancel(slurm_job)
        return f"Job {number} is cancelled in Slurm."
    return f"Job {number} has been told to stop, and has the ladder's stop_grace to save its work."


def retry(
    store: Store, number: int, command: Sequence[str], options: Mapping[str, Any], placing: Placing
) -> str:
    """`options` holds those that were given, by their names in Options."""

    def queued(entry: Entry) -> Entry:
        if entry.active or (entry.state == "queued" and not (command or options or placing != Placing())):
            raise UserError(f"Job {number} is still {entry.state}. Cancel it first, or wait for its end.")
        if entry.state == "succeeded":
            raise UserError(f"Job {number} succeeded, so its environment was dropped. Add it again.")
        order = store.order(number)
        goes_on = entry.state in ("interrupted", "queued") and not command and options.keys() <= _SAME_RUN
        entry = _placed(store, entry.queued_again(entry.run if goes_on else None), placing)
        if not command and not options:
            return entry
        new = _changed(order, entry, command, options)
        edited = entry.edited or new.job.argv != order.job.argv
        demand = demand_of(check(new.job, new.options))
        return store.with_order(replace(entry, demand=demand, edited=edited, larger_than=0), new)

    entry = change(store, number, queued)
    how = f"to go on with run {entry.run}" if entry.run else "as a new run"
    new_command = f" In {entry.folder} it will run: {shlex.join(entry.command)}" if command else ""
    return f"Job {number} is queued again, {how}.{new_command}"


def check_new_command(store: Store, ids: Sequence[int], command: Sequence[str]) -> None:
    """One command for several jobs would make them all the same job."""
    if command and len(ids) > 1:
        entries = [entry for number in ids if (entry := store.get(number))]
        if len({tuple(fill(word, entry.values) for word in command) for entry in entries}) < len(entries):
            raise UserError(
                "Some of these jobs would get the very same command. Name one, or use each {KEY}."
            )


def pause(store: Store) -> None:
    """A job that only waits for a card goes back into the queue."""
    set_paused(True)
    for entry in store.entries():
        if entry.state == "waiting":
            store.change(entry.id, send_back)


def send_back(entry: Entry) -> Entry:
    return replace(entry, stop="interrupted") if entry.state == "waiting" and not entry.stop else entry


def change(store: Store, number: int, how: Callable[[Entry], Entry]) -> Entry:
    if entry := store.change(number, how):
        return entry
    raise unknown(number)


def _changed(order: Order, entry: Entry, command: Sequence[str], options: Mapping[str, Any]) -> Order:
    """Only what is new is filled in with the job's values."""
    texts = [*command, *map(str, options.values())]
    typed = Order(order.job._replace(argv=tuple(command)), replace(order.options, **options))
    new = filled(typed, usable_values(entry, keys_in(texts)))
    given = {name: getattr(new.options, name) for name in options}
    merged = replace(order.options, **given)
    if merged.gpus == "none" and merged.require_gpu:
        if "gpus" not in given:
            raise UserError(f"Job {entry.id} has --gpus none. Give --gpus 1 with --require-gpu.")
        merged = replace(merged, require_gpu=False)
    return Order(new.job if command else order.job, merged)


def _placed(store: Store, entry: Entry, placing: Placing) -> Entry:
    if placing.name is not None:
        entry = replace(entry, name=checked_name(fill(placing.name, entry.values)))
    if placing.priority is not None:
        entry = replace(entry, priority=placing.priority)
    if placing.after:
        entry = replace(
            entry, after=Names(store).existing(fill(word, entry.values) for word in placing.after)
        )
        if turns.leads_to(entry.id, entry.after, {each.id: each for each in store.entries()}):
            raise UserError(f"Job {entry.id} would wait for itself. Name other jobs with --after.")
    return entry
