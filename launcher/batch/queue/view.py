"""The queue for a process that keeps looking at it. While nothing changes, its length costs nothing."""

import time

from launcher.batch.queue.control import last_change
from launcher.batch.queue.entry import Entry
from launcher.batch.queue.settling import settle_one
from launcher.batch.queue.store import Store

_READ_ALL_EVERY = 60  # in case a writer was killed before it left its mark, or NFS hid a new file
_ASK_ELSEWHERE_EVERY = 3


class View:
    def __init__(self, store: Store) -> None:
        self.entries: dict[int, Entry] = {}
        self.active: list[Entry] = []
        self._store = store
        self._mark = b""
        self._read_at = self._ask_at = 0.0

    def look(self, afresh: bool = False) -> bool:
        """Returns whether an entry has changed."""
        mark = last_change()
        if not afresh and mark == self._mark and time.monotonic() < self._read_at:
            return False
        self._mark, self._read_at = mark, time.monotonic() + _READ_ALL_EVERY
        before, self.entries = self.entries, {entry.id: entry for entry in self._store.entries()}
        self.active = [entry for entry in self.entries.values() if entry.active]
        return self.entries != before

    def settle(self, slurm: bool = True, afresh: bool = False) -> bool:
        """Looks, and concludes the jobs whose launcher is gone. Without `slurm`, Slurm is not asked."""
        changed = self.look(afresh)
        if elsewhere := time.monotonic() >= self._ask_at:
            self._ask_at = time.monotonic() + _ASK_ELSEWHERE_EVERY
        asked = [e for e in self.active if e.active_here or (elsewhere and (slurm or e.state != "submitted"))]
        if [settle_one(self._store, entry.id) for entry in asked] != asked:
            changed |= self.look(afresh=True)
        return changed
