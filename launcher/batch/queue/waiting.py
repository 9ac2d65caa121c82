"""Waits for jobs to end."""

import time
from collections.abc import Collection

from launcher.batch.queue import turns
from launcher.batch.queue.control import is_paused, live_runners
from launcher.batch.queue.listing import EMPTY, describe_blocked, describe_runners, tally
from launcher.batch.queue.store import Store
from launcher.batch.queue.view import View
from launcher.results.report.words import numbers
from launcher.system.console import tell, warn

_POLL = 0.5


def wait(store: Store, ids: Collection[int]) -> int:
    """For these jobs, or for all, until each has ended or cannot start. Returns the exit code."""
    view, warned, first = View(store), False, True
    while True:
        if view.settle() or first:
            jobs = [entry for entry in view.entries.values() if not ids or entry.id in ids]
            blocked = {n: why for n, why in turns.blocked(view.entries).items() if not ids or n in ids}
            left = [entry for entry in jobs if not (entry.over or entry.is_done or entry.id in blocked)]
            queued, first = any(entry.state == "queued" for entry in left), False
        if not left:
            break
        if queued and not warned and (is_paused() or not live_runners()):
            warn(describe_runners())
            warned = True
        time.sleep(_POLL)
    gone = set(ids) - view.entries.keys()
    for text in describe_blocked(blocked) + [f"The queue no longer has {numbers(gone)}."] * bool(gone):
        warn(text)
    # Whoever waits for the whole queue has cancelled a job on purpose.
    bad = bool(gone) or any(not entry.is_done and (ids or entry.state != "cancelled") for entry in jobs)
    tell(tally(jobs) if jobs else EMPTY, "bad" if bad else "good")
    return int(bad)
