"""Records the operators of one block, and plays them again to get back the memory that they made.

None of the job's Python runs twice. So its hooks and counters, BatchNorm's statistics and its random
numbers go on as they would have. All methods are called with the guard's key off.
"""

import weakref
from typing import Any, Dict, Iterator, List, NamedTuple, Optional, Sequence, Set, Tuple

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from . import guard
from .operators import Dice, Operator
from .saved import Saved
from .tensors import Layout, address, as_bytes, is_plain, laid_out, layout_of, size_of, tensors

# Memory that tapes read and did not make, by its address.
_given: "weakref.WeakValueDictionary[int, Saved]" = weakref.WeakValueDictionary()


class Made:
    """Memory that a recorded operator made."""

    def __init__(self, tensor: Any) -> None:
        self.size = size_of(tensor)
        # While this lives, no other memory has the same address.
        self._address = StorageWeakRef(tensor.untyped_storage())


class _View(NamedTuple):
    memory: Any  # Made, or Saved
    layout: Layout
    is_statistic: bool


class _Step(NamedTuple):
    operator: Operator
    args: Any
    kwargs: Dict[str, Any]
    dice: Optional[Dice]
    reads: List[Made]
    updates: List[Made]
    results: Dict[int, Made]  # by their places among the tensors that it returns


class Differs(RuntimeError):
    """Playing a tape did not give what was recorded."""


class Tape:
    def __init__(self) -> None:
        self.began = torch._C._autograd._get_sequence_nr()
        self.steps: List[_Step] = []
        self.made: Dict[int, Made] = {}  # by address, where the steps tell all that is in it

    def record(self, operator: Operator, args: Sequence[Any], kwargs: Dict[str, Any]) -> Any:
        """Runs it too."""
        operands = tensors((args, kwargs))
        # Inside a custom autograd function gradients are off, and kernels that we cannot see may be at work.
        is_fit = operator.repeatable and torch.is_grad_enabled() and all(map(is_plain, operands))
        written = operator.arguments(operator.writes, args, kwargs) if operator.writes else []
        ours = [self.made.get(address(each)) for each in written if is_plain(each)]
        if not is_fit or not (all(ours) if operator.updated else not any(ours)):
            for each in filter(is_plain, written):
                self.made.pop(address(each), None)
            return run_unrecorded(operator, args, kwargs)

        statistics = {id(each) for each in written if not operator.updated}
        reads: List[Made] = []
        recorded = self._encode(args, reads, statistics)
        named = {name: self._encode(value, reads, statistics) for name, value in kwargs.items()}
        dice = guard.insist(lambda: operator.dice(args, kwargs), args) if operator.random else None
        updates = [each for each in ours if each]
        try:
            result = run_unrecorded(operator, args, kwargs)
        except BaseException:
            self.made.clear()  # the job may go on, with some of it half written
            raise
        step = _Step(operator, recorded, named, dice, reads, updates, {})
        known = set(map(address, operands))
        for place, each in enumerate(tensors(result)):
            if is_plain(each) and address(each) not in known and address(each) not in self.made:
                step.results[place] = self.made[address(each)] = Made(each)
        self.steps.append(step)
        return result

    def _encode(self, value: Any, reads: List[Made], statistics: Set[int]) -> Any:
        if isinstance(value, (list, tuple)):
            return [self._encode(each, reads, statistics) for each in value]
        if not isinstance(value, torch.Tensor):
            return value
        made = self.made.get(address(value))
        if made:
            reads.append(made)
        return _View(made or _as_given(value), layout_of(value), id(value) in statistics)

    def keep_only(self, wanted: Set[Made]) -> None:
        """Ends the recording, and forgets the steps that the wanted memory does not come from."""
        needed, kept = set(wanted), []
        for step in reversed(self.steps):
            if not needed.isdisjoint([*step.updates, *step.results.values()]):
                needed.update(step.reads)
                kept.append(step)
        self.steps, self.made = kept[::-1], {}

    def play(self, wanted: Set[Made]) -> Iterator[Tuple[Made, Any]]:
        """Each wanted memory with its new storage, as soon as it is finished."""
        touched = [{*step.reads, *step.results.values()} for step in self.steps]
        last = {made: number for number, each in enumerate(touched) for made in each}
        alive: Dict[Made, Saved] = {}  # so that these too can wait on the host
        for number, step in enumerate(self.steps):
            alive.update(_played(step, alive))
            for made in [each for each in touched[number] if last[each] == number]:
                if made in wanted:
                    yield made, alive[made].fetched().untyped_storage()
                del alive[made]


def run_unrecorded(operator: Operator, args: Sequence[Any], kwargs: Dict[str, Any]) -> Any:
    """Before it writes to memory that a tape has read, that tape gets a copy."""
    if operator.writes and _given:
        for tensor in filter(is_plain, operator.arguments(operator.writes, args, kwargs)):
            given = _find(tensor)
            if given:
                given.tensor = guard.insist(given.tensor.clone, args)
                del _given[address(tensor)]
    return guard.repeating(operator, args, kwargs)


def _find(tensor: Any) -> Optional[Saved]:
    given = _given.get(address(tensor))
    return given if given and address(given.tensor) == address(tensor) else None  # or it has moved


def _as_given(tensor: Any) -> Saved:
    given = _given[address(tensor)] = _find(tensor) or _whole(tensor)
    return given


def _whole(tensor: Any) -> Saved:
    return Saved(as_bytes(tensor.untyped_storage()), torch._C._autograd._get_sequence_nr())


def _played(step: _Step, alive: Dict[Made, Saved]) -> Dict[Made, Saved]:
    args = _decode(step.args, alive)
    kwargs = {name: _decode(value, alive) for name, value in step.kwargs.items()}
    now = guard.insist(lambda: step.operator.dice(args, kwargs)) if step.dice else None
    try:
        if step.dice:
            step.dice.rewind()
        results = tensors(guard.repeating(step.operator, args, kwargs))
    finally:
        if now:
            now.rewind()
    if any(at >= len(results) or size_of(results[at]) != made.size for at, made in step.results.items()):
        raise Differs(f"`{step.operator.name}` gave another size when safe-train computed it again")
    return {made: _whole(results[place]) for place, made in step.results.items()}


def _decode(value: Any, alive: Dict[Made, Saved]) -> Any:
    if isinstance(value, _View):
        memory = alive[value.memory] if isinstance(value.memory, Made) else value.memory
        tensor = laid_out(memory.fetched().untyped_storage(), value.layout)
        return guard.insist(tensor.clone) if value.is_statistic else tensor
    return [_decode(each, alive) for each in value] if isinstance(value, list) else value
