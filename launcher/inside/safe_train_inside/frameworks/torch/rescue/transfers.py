"""Copies between a card and the host, on a stream of their own so that they overlap the work."""

import collections
import contextlib
import weakref
from typing import Any, Deque, Dict, NamedTuple, Optional, Tuple

import torch

from .native import can_pin
from .spill import Spill

_LARGEST_PROBE = 1 << 30


class Copy(NamedTuple):
    data: Any
    done: Any  # an event


class Transfers:
    def __init__(self, spill: Spill) -> None:
        self._spill = spill
        self._streams: Dict[Any, Any] = {}  # by device
        # The card's side of each copy, with the stream that will use its memory next.
        self._in_flight: Deque[Tuple[Any, Any, Any]] = collections.deque()
        self.on_host = 0
        self._pinnable, self._may_pin_more = 0, True

    def has_room_for(self, size: int) -> bool:
        growth = self.on_host + _rounded(size) - self._spill.offloaded
        return growth <= 0 or growth <= self._spill.host_room()

    def to_host(self, data: Any) -> Copy:
        size = _rounded(len(data))
        self.on_host += size
        self._spill.offloaded = max(
            self._spill.offloaded, self.on_host
        )  # PyTorch keeps pinned memory for good
        buffer = self._pinned(len(data))
        if buffer is None:
            buffer = torch.empty(len(data), dtype=torch.uint8, device="cpu")
        weakref.finalize(buffer, self._freed, size)
        return Copy(buffer, self._copy(buffer, data, data))

    def to_card(self, copy: Copy, device: Any) -> Copy:
        data = torch.empty(len(copy.data), dtype=torch.uint8, device=device)
        return Copy(data, self._copy(data, copy.data, data))

    def settle(self, most: int = 0) -> None:
        """Lets go of all but the latest copies. The card waits for them, and the host does not."""
        while len(self._in_flight) > most:
            _, stream, done = self._in_flight.popleft()
            stream.wait_event(done)

    def _copy(self, target: Any, source: Any, on_card: Any) -> Any:
        if on_card.device not in self._streams:
            self._streams[on_card.device] = torch.cuda.Stream(on_card.device)
        ours, theirs = self._streams[on_card.device], torch.cuda.current_stream(on_card.device)
        ours.wait_stream(theirs)
        with torch.cuda.stream(ours):
            target.copy_(source, non_blocking=True)
        done = ours.record_event()
        self._in_flight.append((on_card, theirs, done))
        self.settle(1)
        return done

    def _pinned(self, size: int) -> Optional[Any]:
        """Where pinning is limited, the job is left as much again as we take, up to a GiB."""
        if self.on_host > self._pinnable and self._may_pin_more:
            wanted = self.on_host + min(self.on_host // 2, _LARGEST_PROBE)
            self._may_pin_more = can_pin(wanted - self._pinnable + min(wanted, _LARGEST_PROBE))
            self._pinnable = wanted if self._may_pin_more else self._pinnable
        if self.on_host <= self._pinnable:
            with contextlib.suppress(RuntimeError):
                return torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True)
        return None

    def _freed(self, size: int) -> None:
        self.on_host -= size


def _rounded(size: int) -> int:
    """As PyTorch rounds pinned memory."""
    return 1 << (size - 1).bit_length()
