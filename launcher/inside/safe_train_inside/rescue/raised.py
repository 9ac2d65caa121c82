"""Records each lack of memory that reaches the job, since the job may swallow it."""

import collections
from typing import Any, Counter

from .. import events
from ..observer.progress import progress
from ..protocol import Raised
from . import handlers

_counts: Counter[str] = collections.Counter()


def record(frame: Any, kind: type, message: str) -> None:
    """`frame` is where an error of this class is about to be raised."""
    with events.tolerated("safe-train could not record a lack of memory"):
        place, handler = handlers.own_line(frame), handlers.find_handler(frame, kind)
        _counts[place] += 1
        event = Raised(place=place, count=_counts[place], step=progress.steps, message=message)
        event.phase = progress.phase
        event.handler, event.expected = handler or ("", False)
        events.send(event)
        if handler and not handler.is_for_memory and event.count == 1:  # a worker may hide it for days
            events.say(f"Memory ran out at {place}. The script catches that at {handler.place}.")
