"""The live descendants of a process."""

from collections.abc import Iterable
from contextlib import suppress

import psutil


class Census:
    """Remembers whom it has seen, so an orphan stays counted where the system hands it to init."""

    def __init__(self, root: int) -> None:
        self._root: list[psutil.Process] = []
        self._seen: set[psutil.Process] = set()
        self._told: set[int] = set()
        with suppress(psutil.Error):
            self._root.append(psutil.Process(root))

    def members(self, also: Iterable[int] = ()) -> list[psutil.Process]:
        """`also` has the ids of those that another census has just seen."""
        for pid in set(also) - self._told:
            self._told.add(pid)
            with suppress(psutil.Error):
                self._seen.add(psutil.Process(pid))
        found: set[psutil.Process] = set()
        # psutil compares start times, so a recycled process id is never taken for one of ours.
        for process in [*self._root, *self._seen]:
            with suppress(psutil.Error):
                if process not in found and process.is_running():
                    found |= {process, *process.children(recursive=True)}
        self._seen = {process for process in found - set(self._root) if is_alive(process)}
        return sorted(self._seen, key=lambda process: process.pid)


def is_alive(process: psutil.Process) -> bool:
    try:
        # A zombie with threads is a process whose main thread alone has ended.
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.Error:
        return False
