"""Tells the launcher, and the user, what happened in here."""

import io
import os
import sys
import time

from .protocol import Event, Trouble, write_event

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, List, Set

_paths: "List[Callable[[], str]]" = []
_said: "Set[str]" = set()


def send_to(path: "Callable[[], str]") -> None:
    _paths[:] = [path]


def send(event: Event) -> None:
    rank = os.environ.get("RANK", "")
    event.process, event.rank, event.time = os.getpid(), int(rank) if rank.isdecimal() else None, time.time()
    try:
        # Opened anew each time, since the launcher moves a full file aside.
        with io.FileIO(_paths[0](), "a") as file:
            file.write(write_event(event))
    except (OSError, IndexError):
        pass


def say(text: str) -> None:
    if sys.stderr:
        sys.stderr.write(f"safe-train: {text}\n")


def warn(text: str) -> None:
    """Each text once."""
    if text not in _said:
        _said.add(text)
        say(f"warning: {text}")
        send(Trouble(say=text))


class tolerated:
    """An error in the block costs a warning, never the job."""

    def __init__(self, consequence: str) -> None:
        self._consequence = consequence

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: "Any", error: "Any", traceback: "Any") -> bool:
        if isinstance(error, Exception):
            warn(f"{self._consequence} ({kind.__name__}: {str(error).strip()[:200]}).")
        return isinstance(error, Exception)
