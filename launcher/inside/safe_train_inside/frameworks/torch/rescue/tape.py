"""A stretch of a forward pass's operators, which can be played again to get back what they made."""

import weakref
from typing import Any, Callable, Dict, List, NamedTuple, Set

import torch

from .activations import Activations, Block
from .storages import Layout, as_bytes, laid_out, tensors_in

_COLUMNS = 4093  # a prime, so that no reordering of a tensor's axes keeps its numbers in their columns


class Given:
    """Memory that a tape reads and did not make. Before a write, it gets a copy in the block's place."""

    def __init__(self, block: Block) -> None:
        self.block = block


class View(NamedTuple):
    memory: Any  # a Given, or the number of what the tape made
    layout: Layout


class Step(NamedTuple):
    operator: Any
    args: Any
    kwargs: Dict[str, Any]
    reads: Set[int]
    writes: Set[int]
    results: Dict[int, int]  # what it made, by the place among the tensors that it returns


class Tape:
    def __init__(self, activations: Activations, compared: Callable[[Any], None]) -> None:
        self._activations, self._compared = activations, compared
        self.steps: List[Step] = []
        self.count = self.size = 0  # of what it has made
        self.is_open = True
        self._dropped: "weakref.WeakValueDictionary[int, Block]" = weakref.WeakValueDictionary()
        self._checksums: Dict[int, Any] = {}

    def drop(self, number: int, block: Block, is_rehearsal: bool) -> bool:
        """In a rehearsal the backward pass uses a copy from the host, and the tape is only checked."""
        checksum = _checksum(block.storage)
        snapshot = as_bytes(block.storage).clone() if is_rehearsal else None
        if not block.let_go():
            return False
        if is_rehearsal:
            self._activations.send(block, snapshot)
        self._dropped[number], self._checksums[number], block.is_dropped = block, checksum, True
        return True

    def play(self) -> None:
        wanted = dict(self._dropped)
        self._dropped.clear()
        try:
            with torch.autocast("cuda", enabled=False):
                self._play(wanted)
        except RuntimeError:
            if not all(block.copy or block.storage is not None for block in wanted.values()):
                raise
            self._compared(torch.tensor(True))
        for block in wanted.values():
            block.tape, block.is_dropped = None, False

    def _play(self, wanted: Dict[int, Block]) -> None:
        needed = set(wanted)
        steps: List[Step] = []
        for step in reversed(self.steps):
            if not needed.isdisjoint([*step.writes, *step.results.values()]):
                needed |= step.reads
                steps.insert(0, step)
        last = {
            number: at for at, step in enumerate(steps) for number in (*step.reads, *step.results.values())
        }
        made: Dict[int, Any] = {}
        for at, step in enumerate(steps):
            made.update(self._run(step, made))
            for number in [number for number in made if last[number] == at]:
                storage = made.pop(number)
                if number in wanted:
                    self._compared(_checksum(storage) != self._checksums.pop(number))
                    if not wanted[number].copy and wanted[number].storage is None:
                        wanted[number].hold(storage)

    def _run(self, step: Step, made: Dict[int, Any]) -> Dict[int, Any]:
        kwargs = {name: self._decoded(value, made) for name, value in step.kwargs.items()}
        results = tensors_in(step.operator(*self._decoded(step.args, made), **kwargs))
        return {number: results[place].untyped_storage() for place, number in step.results.items()}

    def _decoded(self, value: Any, made: Dict[int, Any]) -> Any:
        if isinstance(value, View):
            is_given = isinstance(value.memory, Given)
            storage = self._activations.fetch(value.memory.block) if is_given else made[value.memory]
            if is_given and storage.nbytes() != value.memory.block.size:
                raise RuntimeError("safe-train cannot compute an activation again: its input was freed")
            return laid_out(storage, value.layout)
        if isinstance(value, torch.Tensor):
            return value.clone()  # the operator may write to it
        return [self._decoded(each, made) for each in value] if isinstance(value, list) else value


def _checksum(storage: Any) -> Any:
    """Of all its bytes, and without waiting for the card."""
    words = as_bytes(storage).view(torch.int64)
    whole = len(words) - len(words) % _COLUMNS
    columns = words[:whole].view(-1, _COLUMNS).sum(0)
    columns[: len(words) - whole] += words[whole:]
    # The upper half is folded down, since two flips of the top bit would cancel in a sum.
    return ((columns ^ (columns >> 32)) * torch.arange(1, 2 * _COLUMNS, 2, device=words.device)).sum()
