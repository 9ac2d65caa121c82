"""Writes the operators of one thread's forward passes on tapes."""

import functools
import threading
import weakref
from typing import Any, Callable, Dict, List, Optional, Sequence, Set, Tuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from . import operators
from .activations import Activations, Block
from .saving import Saving, is_recorded
from .storages import as_bytes, layout_of, storage_of, tensors_in
from .tape import Given, Step, Tape, View


class Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(
        self,
        activations: Activations,
        saving: Saving,
        tape_size: Callable[[], int],
        check: Callable[[], None],
    ) -> None:
        super().__init__()
        self._activations, self._saving = activations, saving
        self._tape_size = functools.lru_cache(1)(tape_size)  # asked as each step begins
        self._thread, self._check = threading.get_ident(), check
        self.is_rehearsal = activations.may_offload
        self.dropped = 0  # bytes, in this step
        self._tape: Optional[Tape] = None
        self._differences: List[Any] = []
        # By storage: the tape that made it with its number there, and what tapes have read it as.
        self._made: "weakref.WeakKeyDictionary[Any, Tuple[Any, int]]" = weakref.WeakKeyDictionary()
        self._given: "weakref.WeakKeyDictionary[Any, Any]" = weakref.WeakKeyDictionary()

    def __torch_dispatch__(self, overload: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self._saving.thread.is_ours:
            return overload(*args, **kwargs)
        operator, is_learning = operators.known(overload), torch.is_grad_enabled()
        if not self.is_own_thread():
            self.close()  # the backward pass has begun
        elif is_learning and operator.repeats(args, kwargs) and self._can_record(operator, args, kwargs):
            if self._differences:  # a job may update its weights without an optimiser
                self._check()
            with self._saving.own_work():
                return self._record(overload, operator, args, kwargs)
        for tensor in operator.written(args, kwargs):
            with self._saving.own_work():
                self._before_write(storage_of(tensor))
        return overload(*args, **kwargs)

    def is_own_thread(self) -> bool:
        return threading.get_ident() == self._thread

    def claim(self, block: Block) -> None:
        """A saved block keeps its tape alive."""
        tape, _ = self._maker(block.storage)
        block.tape = block.tape or tape

    def drop(self, block: Block) -> bool:
        tape, number = self._maker(block.storage)
        if tape is None or tape.is_open or block.size % 8:
            return False
        if self.is_rehearsal and not self._activations.transfers.has_room_for(block.size):
            self.is_rehearsal = False
        block.tape, is_dropped = tape, tape.drop(number, block, self.is_rehearsal)
        self.dropped += block.size * is_dropped
        return is_dropped

    def close(self) -> None:
        if self._tape:
            self._tape.is_open, self._tape = False, None

    def has_differed(self) -> bool:
        """Whether a tape gave other bytes since this was last asked. It waits for the card."""
        self.close()
        self._tape_size.cache_clear()
        with self._saving.own_work():
            differences, self._differences[:] = self._differences[:], []
            return bool(differences) and bool(
                torch.stack([e.to(differences[0].device) for e in differences]).any()
            )

    def _maker(self, storage: Any) -> Tuple[Optional[Tape], int]:
        tape, number = (
            self._made.get(storage, (lambda: None, 0)) if storage is not None else (lambda: None, 0)
        )
        return tape(), number

    def _can_record(self, operator: Any, args: Sequence[Any], kwargs: Dict[str, Any]) -> bool:
        """Memory on the host may be NumPy's, and change unseen. A single number is simply copied."""
        operands = tensors_in([args, kwargs])
        on_card = [each for each in operands if each.dim() or each.is_cuda]
        if not on_card or any(storage_of(each) is None for each in on_card) or is_recorded():
            return False
        makers = [self._maker(storage_of(each))[0] for each in operator.written(args, kwargs)]
        return all(each is not None and each is self._tape for each in makers)

    def _record(self, overload: Any, operator: Any, args: Sequence[Any], kwargs: Dict[str, Any]) -> Any:
        writes = {self._maker(storage_of(each))[1] for each in operator.written(args, kwargs)}
        if self._tape and self._tape.size > self._tape_size() and not writes:
            self.close()
        tape = self._tape = self._tape or Tape(self._activations, self._differences.append)
        reads: Set[int] = set()
        copied = {id(each) for each in operator.statistics(args, kwargs)}
        named = {name: self._encoded(value, reads, copied) for name, value in kwargs.items()}
        step = Step(overload, self._encoded(args, reads, copied), named, reads, writes, {})
        result = overload(*args, **kwargs)
        inputs = {storage_of(each) for each in tensors_in([args, kwargs])}
        for place, tensor in enumerate(tensors_in(result)):
            storage = storage_of(tensor)
            if storage is not None and storage not in inputs and storage not in self._made:
                tape.count, tape.size = tape.count + 1, tape.size + storage.nbytes()
                step.results[place], self._made[storage] = tape.count, (weakref.ref(tape), tape.count)
        tape.steps.append(step)
        return result

    def _encoded(self, value: Any, reads: Set[int], copied: Set[int]) -> Any:
        if isinstance(value, (list, tuple)):
            return [self._encoded(each, reads, copied) for each in value]
        if not isinstance(value, torch.Tensor):
            return value
        if not value.is_cuda or id(value) in copied:
            return value.detach().clone()
        storage = value.untyped_storage()
        tape, number = self._maker(storage)
        if tape is self._tape:
            reads.add(number)
            return View(number, layout_of(value))
        self._made.pop(storage, None)  # or playing one tape would play all before it
        if isinstance(value, torch.nn.Parameter):
            self._activations.lasting.add(storage)
        given = self._given.get(storage, lambda: None)() or Given(self._activations.block_of(storage))
        given.block.tape, self._given[storage] = None, weakref.ref(given)
        return View(given, layout_of(value))

    def _before_write(self, storage: Any) -> None:
        if storage is not None:
            self._made.pop(storage, None)
            given = self._given.pop(storage, lambda: None)()
            if given:
                given.block = self._activations.block_of(as_bytes(storage).clone().untyped_storage())
