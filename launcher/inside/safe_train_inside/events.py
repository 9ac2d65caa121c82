"""Tells the launcher, and the user, what happened in here."""

import io
import os
import sys
import time
from typing import Any, Callable, Set

from .protocol import NONE_LOST, Event, Trouble, write_event


class _Sender:
    def __init__(self) -> None:
        self._path: Callable[[], str] = str
        self._warned: Set[str] = set()

    def send_to(self, path: Callable[[], str]) -> None:
        self._path = path

    def send(self, event: Event) -> None:
        rank = os.environ.get("RANK", "")
        event.process, event.time = os.getpid(), time.time()
        event.rank = int(rank) if rank.isdecimal() else None
        path, line = self._path(), write_event(event)
        try:
            # Opened anew each time, since the launcher moves a full file aside.
            with io.FileIO(path, "a") as file:
                if file.write(line) == len(line):
                    return
        except OSError:
            pass
        if path and os.path.exists(path + NONE_LOST):
            with tolerated("safe-train has lost some of its notes on this job"):
                os.unlink(path + NONE_LOST)

    def warn(self, text: str) -> None:
        """Each text once."""
        if text not in self._warned:
            self._warned.add(text)
            say(f"warning: {text}")
            self.send(Trouble(say=text))


_sender = _Sender()
send_to, send, warn = _sender.send_to, _sender.send, _sender.warn


def say(text: str) -> None:
    if sys.stderr:
        sys.stderr.write(f"safe-train: {text}\n")


class tolerated:
    """An error in the block costs a warning, never the job."""

    def __init__(self, consequence: str) -> None:
        self._consequence = consequence

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> bool:
        if isinstance(error, Exception):
            warn(f"{self._consequence} ({kind.__name__}: {str(error).strip()}).")
        return isinstance(error, Exception)
