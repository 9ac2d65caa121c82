"""Counts what the rescue has taken of the host's memory."""

import collections
import weakref
from typing import Any, Counter, Optional

from ....host_memory import spare

# PyTorch keeps pinned blocks for the next request of their size, so the system never calls them free again.
_kept: Counter[int] = collections.Counter()
full = False  # a request has been refused


class Room:
    """Memory on the host, which counts as taken while this object lives."""

    storage: Any = None


def claim(size: int) -> Optional[Room]:
    global full
    if _kept[size]:
        _kept[size] -= 1
    elif size > spare():
        full = True
        return None
    room = Room()
    weakref.finalize(room, _kept.update, [size])
    return room
