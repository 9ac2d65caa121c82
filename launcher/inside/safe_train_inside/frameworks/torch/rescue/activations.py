"""Keeps the activations that a forward pass saves within an allowance.

The oldest leave the card first. As many as had to go in the latest steps go at once, while the card still has
room for their copies and those have time to overlap the work.
"""

import threading
import weakref
from typing import Any, Optional

import torch

from .spill import Spill
from .storages import as_bytes
from .transfers import Copy, Transfers

_LEAST = 64 << 10  # bytes that are worth a transfer
_AHEAD = 4  # fetches before their use


class Block:
    """The memory of one saved storage: on the card, on the host, or only on a tape."""

    def __init__(self, storage: Any, number: int, owner: "Activations") -> None:
        self.size, self.device, self.number, self._owner = (
            int(storage.nbytes()),
            storage.device,
            number,
            owner,
        )
        self.home = threading.get_ident(), torch.cuda.current_stream(self.device)
        self.storage: Any = None
        self.arriving: Any = None  # the event at which a fetch is complete
        self.copy: Optional[Copy] = None
        self.tape: Any = None  # that has made it
        self.is_dropped = False  # and is to make it again
        self.next_try = number + 2  # the latest ones are still in use
        self.is_counted = self.size >= _LEAST and storage not in owner.lasting
        owner.alive += self.size * self.is_counted
        self.hold(storage)

    def hold(self, storage: Any) -> None:
        self._owner.on_card += (
            self.size * self.is_counted * ((storage is not None) - (self.storage is not None))
        )
        self.storage = storage

    def let_go(self) -> bool:
        """Whether that freed it. If anything else holds it, it is held again."""
        alive = weakref.ref(self.storage)
        self.hold(None)
        self.hold(alive())
        return self.storage is None

    def __del__(self) -> None:
        self._owner.alive -= self.size * self.is_counted
        self.hold(None)


class Activations:
    def __init__(self, spill: Spill) -> None:
        self._spill, self.transfers = spill, Transfers(spill)
        self.lock = threading.RLock()
        self.allowance = self.on_card = self.alive = 0  # bytes
        self.may_offload = self.is_host_full = False
        self.recorder: Any = None  # while activations may be computed again
        self.lasting: "weakref.WeakSet[Any]" = weakref.WeakSet()  # weights, and the like
        self.saved = self.offloaded = 0  # bytes, in this step
        self._most_alive, self._recent = 0, [0]  # the most that was alive, in this step and the latest
        self._count = self._first_of_step = 0
        self._by_storage: "weakref.WeakKeyDictionary[Any, Any]" = weakref.WeakKeyDictionary()
        self._candidates: "weakref.WeakValueDictionary[int, Block]" = weakref.WeakValueDictionary()
        self._away: "weakref.WeakValueDictionary[int, Block]" = weakref.WeakValueDictionary()
        self._held: "weakref.WeakSet[Any]" = weakref.WeakSet()

    def find(self, storage: Any) -> Optional[Block]:
        found = self._by_storage.get(storage)
        return found and found()

    def block_of(self, storage: Any) -> Block:
        block = self.find(storage)
        if block is None:
            self._count += 1
            block = Block(storage, self._count, self)
            self._by_storage[storage] = weakref.ref(block)
            if block.is_counted:
                self._candidates[block.number] = block
                self.saved += block.size
        if self.recorder:
            self.recorder.claim(block)
        return block

    def make_room(self) -> None:
        self._most_alive = max(self._most_alive, self.alive)
        for block in list(self._candidates.values()) if self._is_over() else ():
            if not self._is_over():
                break
            is_ours = block.home == (threading.get_ident(), torch.cuda.current_stream(block.device))
            is_due = block.next_try <= self._count and not (block.tape and block.tape.is_open)
            if is_ours and is_due and block.storage.nbytes() == block.size:
                self._evict(block)

    def _is_over(self) -> bool:
        expected = max(self.alive, min(self._recent))
        return self.on_card + expected - self.alive > self.allowance

    @property
    def needed(self) -> int:
        """The allowance with which nothing would have left the card in this step."""
        return self._most_alive

    def _evict(self, block: Block) -> None:
        is_gone = False
        with self._spill.optional():
            is_gone = (self.recorder and self.recorder.drop(block)) or self._offload(block)
        if is_gone:
            del self._candidates[block.number]
        else:
            block.next_try = 2 * self._count - block.number
            self._held.add(block.storage)

    def _offload(self, block: Block) -> bool:
        """The snapshot is taken as the last holder lets go, so no write can come after it."""
        if not self.may_offload or 0 < self._spill.card < 2 * block.size:  # no room for a snapshot
            return False
        if not self.transfers.has_room_for(block.size):
            self.is_host_full = True
            return False
        snapshot = as_bytes(block.storage).clone()
        if not block.let_go():
            return False
        self.send(block, snapshot)
        return True

    def send(self, block: Block, snapshot: Any) -> None:
        block.copy, self._away[block.number] = self.transfers.to_host(snapshot), block
        self.offloaded += block.size

    def fetch(self, block: Block) -> Any:
        """Its storage, ready for the current stream."""
        self._candidates.pop(block.number, None)
        if block.is_dropped:
            block.tape.play()
        if block.storage is None:
            self._start_fetch(block)
        if block.arriving is not None:
            torch.cuda.current_stream(block.device).wait_event(block.arriving)
            self.transfers.settle(1)
        return block.storage

    def fetch_ahead(self, used: Block) -> None:
        """The backward pass goes from the newest to the oldest."""
        numbers = range(used.number - 1, max(self._first_of_step, used.number - 1 - _AHEAD), -1)
        for block in filter(None, map(self._away.get, numbers)):
            if self.on_card + block.size <= self.allowance and block.home[1] == torch.cuda.current_stream():
                self._start_fetch(block)

    def _start_fetch(self, block: Block) -> None:
        assert block.copy
        data, block.arriving = self.transfers.to_card(block.copy, block.device)
        block.hold(data.untyped_storage())
        block.copy = None
        del self._away[block.number]

    def step_ended(self) -> None:
        with self.lock:
            self.lasting.update(each for each in self._held if self.find(each) is None)
            self._held.clear()
            self._recent = [*filter(None, self._recent[-7:]), self._most_alive]
            self.saved = self.offloaded = self._most_alive = 0
            self._first_of_step = self._count
