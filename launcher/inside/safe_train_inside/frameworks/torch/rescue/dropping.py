"""Drops what a block has saved, and has its tape give that back in the backward pass.

A kernel that goes round PyTorch's dispatcher is not on the tape. So a block is first played at once and
compared bit for bit, and every later playing is compared with a sample of the numbers that were dropped.
"""

import time
import weakref
from typing import Any, Callable, Dict, List, Optional

import torch

from . import guard, saved
from .remedies import recompute
from .saved import Saved
from .tape import Differs, Made, Tape
from .tensors import OutOfMemory, address, as_bytes, laid_out, size_of

Groups = Dict[Made, List[Saved]]

_SAMPLE = 64
_TOLERANCE = 0.1  # wide, since cuDNN may take another algorithm when memory is short


def droppable(tape: Tape) -> Groups:
    """It ends the recording."""
    found = ((tape.made.get(address(group[0].tensor)), group) for group in saved.unheld(tape.began))
    groups = {made: group for made, group in found if made}
    tape.keep_only(set(groups))
    return groups


def plays_true(tape: Tape, groups: Groups) -> bool:
    def same(storage: Any, original: Any) -> bool:
        return bool(guard.insist(lambda: torch.equal(as_bytes(storage), as_bytes(original))))

    try:
        return all(
            same(new, groups[made][0].fetched().untyped_storage()) for made, new in tape.play({*groups})
        )
    except RuntimeError:
        return False


def drop(tape: Tape, groups: Groups, on_shortage: Optional[Callable[[], None]]) -> None:
    """With `on_shortage`, copies wait on the host, in case playing needs more memory than there is then."""
    samples = {made: _sample(group[0].fetched()) for made, group in groups.items()}
    # Making room may have moved some.
    groups = {made: group for made, group in groups.items() if not group[0].source}
    copies = {made: saved.on_host(group[0].tensor) for made, group in groups.items() if on_shortage}
    spares = {made: saved.fetcher(groups[made], copy) for made, copy in copies.items() if copy}
    members = {made: weakref.WeakSet(group) for made, group in groups.items()}
    kinds = {made: group[0].tensor.dtype for made, group in groups.items()}

    def play() -> None:
        began, pairs = time.monotonic(), []
        try:
            for made, storage in tape.play(set(members)):
                if samples[made] is not None:
                    pairs.append((samples[made], _sample(as_bytes(storage), kinds[made])))
                for each in members.pop(made):
                    each.come_back(storage)
        except OutOfMemory:
            if not on_shortage or not spares.keys() >= members.keys():
                raise
            on_shortage()
            for made, group in members.items():
                for each in group:
                    each.source = spares[made]
        _compare(pairs)
        recompute.seconds += time.monotonic() - began

    for group in groups.values():
        for each in group:
            each.leave(play)


def _sample(tensor: Any, dtype: Any = None) -> Any:
    dtype = dtype or tensor.dtype
    if not dtype.is_floating_point or size_of(tensor) < _SAMPLE * 8:
        return None
    stride = (size_of(tensor) // dtype.itemsize - 1) // (_SAMPLE - 1)
    stride -= stride % 2 == 0  # so as not to meet the same channel each time
    spread = laid_out(tensor.untyped_storage(), (dtype, 0, (_SAMPLE,), (stride,)))
    return guard.insist(lambda: spread.to(torch.float32, copy=True))


def _compare(pairs: List[Any]) -> None:
    def differs() -> bool:
        device = pairs[0][0].device
        old, new = (torch.stack([e.to(device) for e in side]).nan_to_num(0, 0, 0) for side in zip(*pairs))
        return bool(((old - new).norm(dim=1) > _TOLERANCE * old.norm(dim=1)).any())

    if pairs and guard.insist(differs):
        raise Differs("A block of the model gave other numbers when safe-train computed it again.")
