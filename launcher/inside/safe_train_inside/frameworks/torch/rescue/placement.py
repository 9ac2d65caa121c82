"""Between two updates, puts optimiser state on the host, and weights on the card.

PyTorch keeps a pool of blocks for each stream. What is parked is allocated under a stream of ours, so that
no activation can come to lie beside it. Resizing a storage to its own size moves it.
"""

import gc
import sys
import threading
from typing import Any, Dict, Iterable, List

import torch

from ....rescue import handlers
from .native import CARD, PARKED, SPILLED
from .spill import SEGMENT, Spill
from .storages import as_bytes, storage_of, tensors_in

# These work on a tensor's address, and keep it.
_BORROWERS = ("cupy", "warp", "taichi", "numba.cuda", "pycuda", "tensorrt", "jax")
_LEAST_PARKED = 16 << 10


class Placement:
    def __init__(self, spill: Spill) -> None:
        self._spill = spill
        self._streams: Dict[Any, Any] = {}  # by device
        self._plugs: List[Any] = []

    def park_state(self, optimisers: Iterable[Any], size: int) -> int:
        """Moves so many bytes of their state off the card, and returns how many it could."""
        moved = 0
        state = _state_of(optimisers) if self._may_move() else ()
        for storage in sorted(
            state, key=lambda each: self._place(each) == CARD
        ):  # what has spilled goes first
            if moved < size and storage.nbytes() >= _LEAST_PARKED and self._place(storage) != PARKED:
                moved += self._park(storage)
        return moved

    def tidy(self, optimisers: Iterable[Any], reserve: int) -> None:
        """Frees the spilled blocks. Weights in them return to the card, while they leave it `reserve`."""
        torch.cuda.empty_cache()
        returning, room = [], self._spill.card_room() - reserve
        if self._may_move():
            hot, state = _weights(), _state_of(optimisers)
            for storage in [*hot, *state]:
                if self._place(storage) == SPILLED:
                    returns = storage.nbytes() <= room and (storage in hot or not self._spill.is_short)
                    if (returns or storage not in hot) and self._park(storage) and returns:
                        room -= storage.nbytes()
                        returning.append(storage)
        torch.cuda.empty_cache()
        self._plug()
        for storage in returning:
            storage.resize_(storage.nbytes())
        torch.cuda.synchronize()

    def unplug(self) -> None:
        self._plugs, self._spill.plugged = [], 0

    def _plug(self) -> None:
        """A spilled block stays while any tensor is in it. Its holes are filled, to keep new ones out."""
        if not self._spill.size:
            return
        stream, device = torch.cuda.current_stream().cuda_stream, torch.cuda.current_device()
        segments = [s for s in _segments() if (s["stream"], s["device"]) == (stream, device)]
        holes = [
            block["size"] for each in segments for block in each["blocks"] if block["state"] == "inactive"
        ]
        fillers = [torch.empty(size, dtype=torch.uint8, device="cuda") for size in sorted(holes)]
        self._plugs = [each for each in fillers if self._place(each.untyped_storage()) != CARD]
        self._spill.plugged = sum(map(len, self._plugs))

    def _place(self, storage: Any) -> int:
        return self._spill.native.place(storage.data_ptr(), storage.nbytes())

    def _park(self, storage: Any) -> int:
        size, device = int(storage.nbytes()), storage.device
        if not self._spill.has_room_for(size + SEGMENT):
            return 0
        if device not in self._streams:
            self._streams[device] = torch.cuda.Stream(device)
        torch.cuda.synchronize(device)
        with torch.cuda.stream(self._streams[device]), self._spill.native.parking():
            storage.resize_(size)
        torch.cuda.synchronize(device)
        as_bytes(storage).record_stream(torch.cuda.current_stream(device))
        return size

    def _may_move(self) -> bool:
        if self._spill.obstacle() or any(name in sys.modules for name in _BORROWERS):
            return False
        has_graphs = any(any(each.get("segment_pool_id", ())) for each in _segments())
        others = [frame for thread, frame in sys._current_frames().items() if thread != threading.get_ident()]
        return not (has_graphs or any(map(handlers.is_in_own_code, others)) or _shares_card())


def _segments() -> List[Any]:
    return list(torch.cuda.memory_snapshot())


def _shares_card() -> bool:
    """A loader's batches are in that cache too, but under a file's pair of numbers."""
    cache = torch.multiprocessing.reductions.shared_cache
    return any(not isinstance(key, tuple) for key in list(cache))


def _state_of(optimisers: Iterable[Any]) -> Dict[Any, None]:
    return _storages(tensors_in([list(each.state.values()) for each in optimisers]))


def _weights() -> Dict[Any, None]:
    """With their gradients. Frozen ones are in no optimiser."""
    weights = [each for each in gc.get_objects() if type(each) is torch.nn.Parameter]
    return _storages([*weights, *(each.grad for each in weights)])


def _storages(tensors: Iterable[Any]) -> Dict[Any, None]:
    found = (storage_of(each) for each in tensors)
    return dict.fromkeys(each for each in found if each is not None and each.resizable())
