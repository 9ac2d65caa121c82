"""Runs an operator again after making room for it."""

import gc
import sys
import threading
import time
from typing import Any, Callable, Dict, Optional, Sequence

import torch

from .... import events
from . import dispatch, graph, host, optimisers, saved
from .operators import Operator
from .remedies import offload, recompute
from .tensors import OutOfMemory, aside, is_plain, layout_of, tensors

owner = threading.get_ident()  # the thread that trains, whose handlers count
left = 0  # operators that are still to be guarded
count = 0  # operators that have been
needed = False  # the training is known to be short of memory, so the guard stays on
evaluating = False  # a model is being called without gradients
reliefs = 0
recorder: Optional[dispatch.Run] = None  # is given each operator in place of `repeating`


def arm(most: int) -> None:
    global left, owner
    dispatch.register(_run)
    saved.insisting = _fetching
    left, owner = most, threading.get_ident()
    dispatch.switch(True)


def disarm() -> None:
    global left
    left = 0
    dispatch.switch(False)


def _run(operator: Operator, args: Sequence[Any], kwargs: Dict[str, Any]) -> Any:
    global left, count
    count += 1
    if optimisers.away:
        optimisers.fetch(tensors(args))
    elif not needed:
        left -= 1
        if left <= 0:
            disarm()
    return (recorder or repeating)(operator, args, kwargs)


def repeating(operator: Operator, args: Sequence[Any], kwargs: Dict[str, Any]) -> Any:
    def call() -> Any:
        return operator.run(args, kwargs)

    if not (operator.writes or operator.random):
        return insist(call, args)
    written = operator.arguments(operator.writes, args, kwargs)
    at_risk = operator.at_risk(args, kwargs)
    # A copy of what it changes costs memory, which a healthy job does not pay. Statistics are tiny.
    is_costly = at_risk and (operator.updates_many or not (needed or operator.statistics))
    if is_costly or not all(map(is_plain, written)):
        return call()
    # PyTorch gives a tensor its new shape before its new memory, and would not try again for the memory.
    layouts = [(each, layout_of(each)) for each in written]
    try:
        copies = [insist(tensor.clone, args) for tensor in at_risk]
    except OutOfMemory:
        return call()  # it may well need no memory itself
    dice = insist(lambda: operator.dice(args, kwargs), args) if operator.random else None

    def rewind() -> None:
        for tensor, (_, offset, shape, strides) in layouts:
            if tensor.shape != shape:
                tensor.as_strided_(shape, strides, offset)
        for tensor, copy in zip(at_risk, copies):
            tensor.data.copy_(copy)
        if dice:
            dice.rewind()

    return insist(call, args, rewind)


def insist(action: Callable[[], Any], near: Any = (), rewind: Optional[Callable[[], None]] = None) -> Any:
    """`near` holds tensors from which the graph can be found."""
    last = False
    while True:
        try:
            return action()
        except OutOfMemory as error:
            if last:
                _give_up()
                raise
            freed = None
            with events.tolerated("safe-train could not make room on the GPU"):
                freed = _relieve(error, near)
            if freed is None:
                raise
            last = not freed  # collecting garbage, or another program, may still have made room
        if rewind:
            rewind()


def _fetching(action: Callable[[], Any]) -> Any:
    began, before = time.monotonic(), offload.seconds
    result = insist(action)
    offload.seconds = before + time.monotonic() - began
    return result


def _relieve(error: BaseException, near: Any) -> Optional[int]:
    """The bytes freed, or None if the error is not ours to handle."""
    global needed, reliefs
    if not offload.allowed or offload.leaves_to_job(sys._current_frames().get(owner), error):
        return None
    began = time.monotonic()
    with saved.lock, aside():
        operands = tensors(near)
        graph.adopt([torch._C._current_autograd_node(), *graph.makers(operands)])
        # The search of the whole process is slow, so it does not come before a move that is known to help.
        freed = saved.move_out() or (optimisers.move_out(operands) if optimisers.moved else 0)
        if not freed:
            gc.collect()
            graph.adopt(graph.makers(gc.get_objects()))
            freed = saved.move_out() or optimisers.move_out(operands)
    if freed:
        needed, reliefs = needed or not evaluating, reliefs + 1
        offload.seconds += time.monotonic() - began
        _report()
    return freed


def _report() -> None:
    both = "Saved activations and the optimiser's state"
    what = "Saved activations" if not optimisers.moved else both if saved.moved else "The optimiser's state"
    phase = "evaluation" if evaluating else "training"
    offload.apply(f"{what} waited in the host's memory whenever the GPU was full.", phase)


def _give_up() -> None:
    if host.full:
        offload.offer("the host's free memory is used up")
    else:
        for remedy in (offload, recompute):
            remedy.offer("what one operator needs does not fit, even with the saved activations off the GPU")
