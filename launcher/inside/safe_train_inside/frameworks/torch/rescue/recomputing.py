"""`recompute`: when it is on, and the blocks of each forward pass."""

import collections
import threading
import time
import weakref
from typing import Any, Counter, Dict, Optional, Sequence, Set, Tuple

import torch

from .... import events
from . import blocks, card, dropping, graph, guard, host, saved, tape
from .operators import Operator
from .pace import Pace
from .remedies import offload, recompute
from .tensors import aside, tensors

_CHECKS = 2  # of each block, since a layer that begins at zero hides what it does in the first
_NO_BLOCK = "no block of the model could be computed again to the same bits"
_DOING = "Activations were dropped, and computed again in the backward pass."

ends: Set[int] = set()  # ids of the modules at whose end a block ends, during a pass that is recorded
_plans: Dict[int, Set[int]] = {}
_tape: Optional[tape.Tape] = None
_checked: Counter[Tuple[int, int]] = collections.Counter()  # by the block's end and its operators' count
_refused: Set[int] = set()
_failed = False
_pace = Pace()
_timed: Any = None  # a reference to the optimiser by whose steps the time is taken
_clock, _work, _reliefs = 0.0, 0, 0


def _is_forced() -> bool:
    return recompute.ordered or (recompute.in_place and host.full)


def offer() -> None:
    if recompute.offered != _NO_BLOCK or recompute.active:
        recompute.offer()


def begin(model: Any, size: int) -> None:
    """A pass with gradients, over an input of so many numbers."""
    global _work, _tape
    _work += size
    if _is_forced() or (_pace.recomputing and not _failed):
        if id(model) not in _plans:
            _plans[id(model)] = set(map(id, blocks.ends(model)))
            weakref.finalize(model, _plans.pop, id(model))
        ends.update(_plans[id(model)])
        _tape, guard.recorder = tape.Tape(), _run


def end() -> None:
    """What follows the last block is needed at once, and so is kept."""
    global _tape
    _tape = None
    ends.clear()


def _run(operator: Operator, args: Sequence[Any], kwargs: Dict[str, Any]) -> Any:
    if _tape and threading.get_ident() == guard.owner and torch._C._current_graph_task_id() == -1:
        return _tape.record(operator, args, kwargs)
    if _tape and operator.writes:
        _tape.made.clear()  # a backward pass inside the block may write to any of it
    return tape.run_unrecorded(operator, args, kwargs)


def block_ended(module: Any, result: Any) -> None:
    global _tape
    finished, _tape = _tape, None
    if finished is None or torch._C._current_graph_task_id() != -1:
        _tape = finished
        return
    with events.tolerated("safe-train could not recompute a block"), saved.lock, aside():
        graph.adopt(graph.makers(tensors(result)))
        groups = dropping.droppable(finished)
        if groups and id(module) not in _refused:
            _drop(id(module), finished, groups)
    _tape = tape.Tape()


def _drop(block: int, finished: tape.Tape, groups: dropping.Groups) -> None:
    key, began = (block, len(finished.steps)), time.monotonic()
    is_new = _checked[key] < _CHECKS
    if is_new and not dropping.plays_true(finished, groups):
        _refused.add(block)
        return
    _checked[key] += 1
    if not recompute.active:
        recompute.apply(_DOING)
    dropping.drop(finished, groups, _fail if is_new and not _is_forced() else None)
    recompute.seconds += time.monotonic() - began


def _fail() -> None:
    global _failed
    _failed = True
    recompute.apply("Computing activations again was tried, but needed more memory than offloading.")


def stepped(optimiser: Any) -> None:
    global _timed, _clock, _work, _reliefs
    if _is_forced() and _plans and not recompute.active:
        recompute.decline(_NO_BLOCK)
    if not (recompute.in_place and offload.allowed) or _is_forced() or _failed or _pace.ratio is not None:
        return
    is_first = _timed is None or _timed() is None
    if is_first:
        _timed = weakref.ref(optimiser)
    elif _timed() is not optimiser:
        return
    card.finish()
    now = time.monotonic()
    if _work and not is_first:
        _pace.step((now - _clock) / _work, guard.reliefs > _reliefs)
    _clock, _work, _reliefs = now, 0, guard.reliefs
    if _pace.ratio is not None and recompute.active:
        tried = "Computing activations again was tried for a few steps, and given up."
        compared = f"A step then took {_pace.ratio:.2f} times as long as with offloading alone."
        recompute.apply(f"{_DOING if _pace.recomputing else tried} {compared}")
