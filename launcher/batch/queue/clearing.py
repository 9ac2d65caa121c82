"""Forgets jobs that have ended, without stranding those that wait for them."""

import time
from collections.abc import Iterable
from dataclasses import replace

from launcher.batch.queue.control import is_due
from launcher.batch.queue.naming import unknown
from launcher.batch.queue.store import Store
from launcher.model.run import moment
from launcher.results.report.words import numbers

KEPT_DAYS = 30
_TIDY_EVERY = 3600


def clear(store: Store, ids: Iterable[int]) -> tuple[list[int], list[str]]:
    """The jobs that were cleared, and why the others were not. Also for entries that cannot be read."""
    entries, there = {entry.id: entry for entry in store.entries()}, set(store.ids())
    going, refusals = set(), []
    for number in ids:
        if number not in there:
            refusals.append(str(unknown(number)))
        elif number in entries and not entries[number].over:
            refusals.append(f"Job {number} is still {entries[number].state}. Cancel it first.")
        else:
            going.add(number)
    succeeded = {number for number in going if number in entries and entries[number].is_done}
    staying = [entry for entry in entries.values() if entry.id not in going and entry.state != "succeeded"]
    for entry in staying:  # it grows with the jobs that are spared
        if spared := {n for n in entry.after if n in going and n in entries and n not in succeeded}:
            going -= spared
            staying += [entries[number] for number in spared]
            refusals.append(
                f"Kept {numbers(spared)}, which job {entry.id} waits for. Retry that, or clear both."
            )
        if succeeded.intersection(entry.after):
            store.change(entry.id, lambda e: replace(e, after=[n for n in e.after if n not in succeeded]))
    for number in sorted(going):
        store.remove(number)
    return sorted(going), refusals


def forget_old(store: Store) -> None:
    """A failed job's environment is kept for a retry, but not for ever."""
    if is_due("tidied", _TIDY_EVERY):
        before = time.time() - KEPT_DAYS * 86400
        if old := [e.id for e in store.entries() if e.over and e.ended and moment(e.ended) < before]:
            clear(store, old)
        store.remove_remains()
