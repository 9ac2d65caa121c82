"""Drains the queue: it keeps a worker ready for each job whose turn it is, and says what happens."""

import os
import time
from collections.abc import Callable
from dataclasses import replace

from launcher.batch.queue import turns
from launcher.batch.queue.control import ANNOUNCE_EVERY, Presence, is_paused, live_runners
from launcher.batch.queue.entry import Entry
from launcher.batch.queue.listing import EMPTY, PAUSED, describe_blocked, describe_change, tally
from launcher.batch.queue.owner import Owner
from launcher.batch.queue.standby import Standby
from launcher.batch.queue.store import Store
from launcher.batch.queue.view import View
from launcher.system import Signals
from launcher.system.console import Tone
from launcher.system.events import Meaning

_BRISK, _IDLE = 0.1, 0.5


class QueueRunner:
    """`show` is given the whole queue and the jobs that this runner has seen, after every change."""

    def __init__(
        self,
        store: Store,
        say: Callable[[str, Tone], None],
        show: Callable[[turns.Entries, list[Entry]], None],
        stay: bool,
        max_gpus: int | None,
    ) -> None:
        self._store, self._say, self._show, self._stay = store, say, show, stay
        self._me = Presence(Owner.of(os.getpid()), max_gpus)
        self._view, self._standby = View(store), Standby(store)
        self._announce_at = 0.0
        self._max_gpus = max_gpus
        self._signal: int | None = None  # after which no job starts
        self._stopping = self._paused = False
        self._line: list[Entry] = []
        self._blocked: dict[int, str] = {}
        self._has_work = self._awaits_slurm = False
        # Taken before settling, so that what a crash left behind is reported.
        self._seen = {entry.id: entry for entry in store.entries() if entry.active_here}
        self._adopted = set(self._seen)

    def run(self) -> int:
        """Returns the exit code."""
        if self._stay:
            self._say("This runner stays when the queue is empty, and starts what is added later.", "plain")
        try:
            with Signals() as signals:
                while self._look() or self._look_once_more():
                    for received in signals.wait(_BRISK if self._standby.starting else _IDLE):
                        if received.meaning is Meaning.HANGUP:
                            return 128 + received.number
                        if received.meaning in (Meaning.INTERRUPT, Meaning.TERMINATE):
                            self._interrupt(received.number, at_once=received.meaning is Meaning.TERMINATE)
        finally:
            self._me.withdraw()
        jobs = list(self._seen.values())
        bad = bool(self._blocked) or any(entry.state in ("failed", "interrupted") for entry in jobs)
        self._say(tally(jobs) if jobs else EMPTY, "bad" if bad else "plain")
        return 128 + self._signal if self._signal else int(bad)

    def _look_once_more(self) -> bool:
        """Whoever was told that a runner is alive has stored the job by now."""
        self._me.withdraw()
        more = self._look(last=True)
        self._announce_at = 0
        return more

    def _look(self, last: bool = False) -> bool:
        """Returns whether there is more to do."""
        if not last and not self._signal and time.monotonic() >= self._announce_at:
            self._me.announce()
            self._announce_at = time.monotonic() + ANNOUNCE_EVERY
        # Before the entries are read, so a worker that has ended has had its last word.
        killed = self._standby.reap()
        view = self._view
        if view.settle(slurm=self._awaits_slurm, afresh=last or killed):
            self._take_stock(view.entries)
        if self._paused != is_paused():
            self._paused = not self._paused
            self._say(PAUSED if self._paused else "The queue goes on.", "plain")
        self._standby.staff([] if self._signal or self._paused else self._line, self._max_gpus)
        here = [entry for entry in view.active if entry.has_place]
        ending = self._standby.jobs_with_a_process - {entry.id for entry in view.active if entry.released}
        if self._signal:
            mine = [entry for entry in here if self._is_mine(entry)]
            for entry in mine:
                if not entry.stop and (self._stopping or entry.state == "waiting"):
                    self._store.put(replace(entry, stop="interrupted"))
            return bool(mine or ending)
        return bool(self._stay or self._has_work or here or ending)

    def _take_stock(self, entries: turns.Entries) -> None:
        """All that takes longer in a longer queue is done here, and only after a change."""
        self._report(entries)
        blocked, queued = turns.blocked(entries), [e for e in entries.values() if e.state == "queued"]
        for text in describe_blocked({n: why for n, why in blocked.items() if n not in self._blocked}):
            self._say(text, "warning")
        self._line, self._blocked, self._has_work = turns.line(entries), blocked, len(queued) > len(blocked)
        awaited = {number for entry in queued for number in entry.after}
        self._awaits_slurm = any(e.state == "submitted" and e.id in awaited for e in self._view.active)
        runners = [self._me, *(runner for runner in live_runners() if runner.owner.is_here)]
        self._max_gpus = min((runner.max_gpus for runner in runners if runner.max_gpus), default=None)

    def _report(self, entries: turns.Entries) -> None:
        for entry in entries.values():
            before = self._seen.get(entry.id)
            if before or entry.state == "queued" or entry.active_here:
                self._seen[entry.id] = entry
                if entry.id in self._adopted and entry.active_here:
                    self._say(f"Job {entry.id} is already {entry.state}.", "plain")
                elif entry.state != "waiting" and (
                    (entry.state, entry.released)
                    != ((before.state, before.released) if before else ("queued", False))
                ):
                    self._say(*describe_change(entry))
        self._adopted.clear()
        self._show(entries, sorted(self._seen.values(), key=lambda entry: entry.id))

    def _is_mine(self, entry: Entry) -> bool:
        """A job whose runner has died is adopted."""
        return entry.runner is None or entry.runner == self._me.owner or not entry.runner.is_alive()

    def _interrupt(self, number: int, at_once: bool) -> None:
        self._me.withdraw()
        self._standby.staff([], None)
        self._stopping = self._stopping or at_once or self._signal is not None
        self._signal = self._signal or number
        if self._stopping:
            self._say("Stopping the running jobs. `safe-train queue retry` lets them go on.", "plain")
        else:
            self._say("No further job will start. Press Ctrl-C again to stop the running ones too.", "plain")
