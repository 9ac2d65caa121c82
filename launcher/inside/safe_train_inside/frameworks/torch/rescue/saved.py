"""The tensors that are kept for the backward pass, and moving them to the host and back."""

import itertools
import threading
import weakref
from typing import Any, Callable, Dict, List, Optional

from . import card, host
from .tensors import address, aside, holders, laid_out, layout_of, size_of

SMALL = 1024  # bytes that are not worth moving
_MODIFIED = (
    "one of the variables needed for gradient computation has been modified by an inplace operation. "
    "Hint: enable anomaly detection to find the operation that failed to compute its gradient."
)

lock = threading.RLock()  # autograd has a thread for each card
# Runs an allocation, and makes room if it fails. The guard puts its own here.
insisting: Callable[[Callable[[], Any]], Any] = lambda action: action()  # noqa: E731
moved = False
_present: "weakref.WeakSet[Saved]" = weakref.WeakSet()
_order = itertools.count()


class Saved:
    """One plain tensor. While it is away, `source` brings it back."""

    def __init__(self, tensor: Any, age: int, shared: bool = False) -> None:
        self.tensor = tensor
        self.shared = shared  # the job may hold this very object, and may yet give it other `.data`
        self.age = age, next(_order)
        self.source: Optional[Callable[[], None]] = None
        self._version = tensor._version
        if size_of(tensor) >= SMALL:
            _present.add(self)

    def leave(self, source: Callable[[], None]) -> None:
        self._layout, self.source = layout_of(self.tensor), source
        self.tensor.data = self.tensor.new_empty(0)  # it goes on sharing the count of in-place changes
        _present.discard(self)

    def come_back(self, storage: Any) -> None:
        self.tensor.data = laid_out(storage, self._layout)
        self.source = None
        _present.add(self)

    def fetched(self) -> Any:
        while self.source:  # one source may hand over to another
            self.source()
        return self.tensor.detach()  # a second holder, so that it stays while it is in use

    def unpack(self) -> Any:
        with lock, aside():
            if self.tensor._version != self._version:  # autograd leaves this check to whoever has hooked
                raise RuntimeError(_MODIFIED)
            return self.fetched()


def unheld(since: int = 0) -> List[List[Saved]]:
    """Grouped by their memory, the oldest first: those whose memory nothing else holds."""
    present = sorted((each for each in _present if each.age[0] >= since), key=lambda each: each.age)
    _stop_sharing([each for each in present if each.shared])
    groups: Dict[int, List[Saved]] = {}
    for each in present:
        if not each.shared and card.holds(each.tensor):
            groups.setdefault(address(each.tensor), []).append(each)
    return [group for group in groups.values() if holders(group[0].tensor) == len(group)]


def _stop_sharing(shared: List[Saved]) -> None:
    """Lets go of each object. One that lives on is the job's too, and is taken up again."""
    objects = [weakref.ref(each.tensor) for each in shared]
    for each in shared:
        each.tensor = each.tensor.detach()
    for each, reference in zip(shared, objects):
        tensor = reference()
        each.shared = tensor is not None
        if tensor is not None:
            tensor._fix_weakref()
            each.tensor = tensor


def move_out() -> int:
    """Moves the older half of what only autograd holds, which it needs last. Returns the bytes freed.

    Moving just enough would have the allocator fail at every operator, and on a card each failure is slow.
    """
    global moved
    groups = unheld()
    sizes = [size_of(group[0].tensor) for group in groups]
    half, freed = sum(sizes) / 2, 0
    for group, size in zip(groups, sizes):
        copy = on_host(group[0].tensor) if freed < half else None
        if copy:
            fetch = fetcher(group, copy)
            for each in group:
                each.leave(fetch)
            freed, moved = freed + size, True
    return freed


def on_host(tensor: Any) -> Optional[host.Room]:
    """A copy of all its memory, if the host has room."""
    room = host.claim(card.host_bytes(tensor.untyped_storage()))
    if room:
        room.storage = card.to_host(tensor.untyped_storage())
    return room


def fetcher(group: List[Saved], copy: host.Room) -> Callable[[], None]:
    device, members = group[0].tensor.device, weakref.WeakSet(group)

    def fetch() -> None:
        storage = insisting(lambda: card.to_device(copy.storage, device))
        for each in members:
            each.come_back(storage)

    return fetch
