"""All that differs between a card and the bounded CPU pool of the tests. The rest runs the same on both."""

import contextlib
from typing import Any, Optional, Tuple

import torch

from .tensors import as_bytes


def holds(tensor: Any) -> bool:
    """Whether moving it to the host would make room."""
    return bool(tensor.is_cuda or not torch.cuda.is_initialized())


def host_bytes(storage: Any) -> int:
    """What a copy takes on the host. PyTorch rounds pinned memory up to a power of two."""
    size: int = storage.nbytes()
    return 1 << (size - 1).bit_length() if storage.device.type == "cuda" else size


def to_host(storage: Any) -> Any:
    copy = None
    if storage.device.type == "cuda":
        torch.cuda.synchronize(storage.device)  # another stream may still be writing it
        with contextlib.suppress(RuntimeError):  # the system may limit pinned memory
            copy = torch.empty(storage.nbytes(), dtype=torch.uint8, device="cpu", pin_memory=True)
    if copy is None:
        copy = torch.frombuffer(bytearray(storage.nbytes()), dtype=torch.uint8)
    return copy.copy_(as_bytes(storage)).untyped_storage()


def to_device(storage: Any, device: Any) -> Any:
    """The copy blocks, so every stream may use the result."""
    return as_bytes(storage).to(device, copy=True).untyped_storage()


def generator(device: Any) -> Any:
    """Where an operator on this device draws its random numbers, unless it is told otherwise."""
    if device.type != "cuda":
        return torch.default_generator
    torch.cuda.init()
    index = torch.cuda.current_device() if device.index is None else device.index
    return torch.cuda.default_generators[index]


def finish() -> None:
    """Waits for the work that has been queued, so that a clock can be read."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def room(device: Any) -> Optional[Tuple[int, int]]:
    """The bytes that this process could have now, and the most that it has needed."""
    if device.type != "cuda":
        return None
    free, _ = torch.cuda.mem_get_info(device)
    figures = torch.cuda.memory_stats_as_nested_dict(device)
    return free + figures["reserved_bytes"]["all"]["current"], figures["allocated_bytes"]["all"]["peak"]
