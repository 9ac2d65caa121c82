"""`inference_slices`: a call without gradients that has run out of memory is made again, in slices.

The error passes each module on its way out, and the first that can be sliced takes it. So a model that
also computes its loss, or that has a hook on it, can still be helped further in.
"""

import sys
import threading
import time
import traceback
import weakref
from typing import Any, Dict, List, Optional, Sequence, Tuple

import torch

from .... import events
from ....observer.progress import progress
from ..observer import unseen
from . import purity
from .remedies import slices
from .rows import Arguments, Joined, Refused, Result, axes_of, close
from .tensors import OutOfMemory

# How far a row may move, as a share of its largest number, when another size takes another kernel.
_TOLERANCE, _IN_HALF_PRECISION = 1e-3, 3e-2
_COUPLED = "the model's output for one example depends on the others"


class _Thread(threading.local):
    slicing = False


class _Plan:
    """What has worked for a module."""

    def __init__(self, module: Any, axis: int, size: int) -> None:
        self.alive = weakref.ref(module)
        self.inner = {id(each) for each in module.modules() if each is not module}
        self.axis, self.size = axis, size


_thread = _Thread()
_plans: Dict[int, _Plan] = {}


def rescue(module: Any, args: Any, kwargs: Any, error: BaseException, outermost: bool) -> Any:
    """The call's result in a tuple, or None if the error must go on."""
    if _thread.slicing or not (outermost or module._modules):
        return None
    if torch.is_grad_enabled():
        if outermost:
            slices.offer("memory ran out in a pass that computes gradients")
        return None
    for key in [key for key, plan in _plans.items() if plan.alive() is None]:
        del _plans[key]
    if not outermost and any(id(module) in plan.inner for plan in _plans.values()):
        return None
    _thread.slicing = True
    try:
        with events.tolerated("safe-train could not run an evaluation in slices"), unseen():
            return _rescue(module, args, kwargs, error, outermost)
    finally:
        _thread.slicing = False
    return None


def _rescue(module: Any, args: Any, kwargs: Any, error: BaseException, outermost: bool) -> Any:
    slices.offer()
    if not slices.allowed or slices.leaves_to_job(sys._getframe(), error):
        return None
    traceback.clear_frames(error.__traceback__)  # they hold the failed pass's tensors
    plan, reasons = _plans.pop(id(module), None), []
    for axis in (1, 0) if plan and plan.axis else (0, 1):
        try:
            return (_sliced(module, Arguments(args, kwargs, axis), axis, plan),)
        except Refused as refusal:
            reasons.append(str(refusal))
        except Exception as failure:  # as when this is not the axis of the examples
            reasons.append(f"the model does not take a part of the batch ({type(failure).__name__})")
    return slices.decline(reasons[0]) if outermost else None


def _sliced(module: Any, arguments: Arguments, axis: int, plan: Optional[_Plan]) -> Any:
    def run(rows: Sequence[int]) -> Result:
        args, kwargs = arguments.of(rows)
        return Result(module._call_impl(*args, **kwargs), rows)

    count, began = arguments.count, time.monotonic()
    try:
        purity.check_hooks(module)
        is_half = purity.check_call(module._call_impl, *arguments.of([0, 1]))
        before = purity.state(module)
        pair, other, axes = _examined(run, count)
        _check_unchanged(before, purity.state(module))
    except OutOfMemory:
        raise Refused("even two examples at a time do not fit") from None
    slices.seconds += time.monotonic() - began

    tolerance = _IN_HALF_PRECISION if is_half else _TOLERANCE
    size = max(2, min(plan.size if plan else count, (count + 1) // 2))
    while True:
        try:
            joined = Joined(pair, axes, count)
        except OutOfMemory:
            raise Refused("the model's output alone does not fit") from None
        try:
            _fill(joined, run, count, size, tolerance, thorough=not plan)
            break
        except OutOfMemory:
            if size == 2:
                raise Refused("even two examples at a time do not fit") from None
        del joined
        size = max(2, size // 2)
    if not (joined.agrees(pair, tolerance) and joined.agrees(other, tolerance)):
        raise Refused("the model's output depends on the size of the batch")
    _check_unchanged(before, purity.state(module))
    _plans[id(module)] = _Plan(module, axis, size)
    if not slices.active:
        doing = f"A pass without gradients over {count} examples was run {size} at a time."
        slices.apply(doing, "training" if progress.phase == "training" else "evaluation", count)
    return joined.value()


def _examined(run: Any, count: int) -> Tuple[Result, Result, List[Optional[int]]]:
    """With the shapes unchanged, a row must keep its very bits whichever other row is beside it."""
    pair = run([0, 1])
    try:
        other: Optional[Result] = run([0, 1, 2])
    except OutOfMemory:
        other = None
    other = other or run([0])
    axes = axes_of(pair, other)
    for place, rows in enumerate([(0, count - 1), (count - 1, 1)]):
        for a, b, axis in zip(pair.leaves, run(rows).leaves, axes):
            if axis is not None and not close(a.select(axis, place), b.select(axis, place), 0):
                raise Refused(_COUPLED)
    if all(axis is None for axis in axes):
        raise Refused("no output of the model has one row for each example")
    return pair, other, axes


def _fill(joined: Joined, run: Any, count: int, size: int, tolerance: float, thorough: bool) -> None:
    """Then the rows are mixed across the slices, and must come out the same: at first all, and later some."""
    for start in range(0, count, size):
        first = min(start, count - size)  # the last overlaps, so that none is a single row
        joined.put(run(range(first, first + size)))
    began, groups = time.monotonic(), -(-count // size)
    for group in range(groups if thorough else 1):
        rows = list(range(group, count, groups))[::-1]
        if not joined.agrees(run(rows if len(rows) > 1 else [*rows, 0]), tolerance):
            raise Refused(_COUPLED)
    slices.seconds += time.monotonic() - began


def _check_unchanged(before: Dict[str, Any], after: Dict[str, Any]) -> None:
    for meaning, value in before.items():
        if after[meaning] != value:
            raise Refused(meaning)
