"""What stays hooked in a healthy job: the call of a module, and the start of each update."""

import atexit
import os
import sys
from typing import Any, List

import torch

from ....patching import around, patch, undo
from . import graph, guard, module_calls, optimisers, passes, remedies
from .tensors import OutOfMemory

_CALLS, _SAVING, _WAKING = (f"{__name__}.{part}" for part in ("calls", "saving", "waking"))
_handles: List[Any] = []


def install() -> None:
    passes.on_stop.append(_unhook)
    passes.on_quick.append(_rest)
    take_calls()
    graph.install(_SAVING)
    atexit.register(_ending)
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=guard.disarm)


def take_calls() -> None:
    if not passes.stopped:
        undo(_WAKING)
        patch(torch.nn.Module, "__call__", module_calls.calling, _CALLS)
        if not _handles:
            register = sys.modules["torch.optim.optimizer"].register_optimizer_step_pre_hook
            _handles.append(register(passes.stepping))


def leave_calls() -> None:
    undo(_CALLS)


def _leave_steps() -> None:
    leave_calls()
    while _handles and not optimisers.away:
        _handles.pop().remove()


def _unhook() -> None:
    _leave_steps()
    undo(_SAVING)
    undo(_WAKING)


def _rest() -> None:
    """Until an evaluation or another training begins."""
    _leave_steps()
    remedies.slices.offer()  # for a restart, should an evaluation come unannounced
    around(torch.nn.Module, "eval", _waking, _WAKING)
    around(torch.optim.Optimizer, "__init__", _waking, _WAKING)


def _waking(original: Any, *args: Any, **kwargs: Any) -> Any:
    take_calls()
    return original(*args, **kwargs)


def _ending() -> None:
    error = getattr(sys, "last_value", None)
    remedies.offload.see_death(error)
    if isinstance(error, OutOfMemory):
        for remedy in remedies.ALL:
            if remedy.offered is None:
                kind = "without" if remedy is remedies.slices else "with"
                remedy.decline(f"memory did not run out in a model's pass {kind} gradients")
