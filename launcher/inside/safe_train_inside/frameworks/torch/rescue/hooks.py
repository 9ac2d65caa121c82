"""What stays hooked in a healthy job: the call of a module, and the start of each update."""

import atexit
import os
import sys
from typing import Any, List

import torch

from ....patching import patch, undo
from . import graph, guard, module_calls, optimisers, passes, remedies
from .tensors import OutOfMemory

_CALLS, _SAVING = __name__ + ".calls", __name__ + ".saving"
_handles: List[Any] = []


def install() -> None:
    passes.on_stop.append(_unhook)
    take_calls()
    graph.install(_SAVING)
    _handles.append(sys.modules["torch.optim.optimizer"].register_optimizer_step_pre_hook(passes.stepping))
    atexit.register(_ending)
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=guard.disarm)


def take_calls() -> None:
    if not passes.stopped:
        patch(torch.nn.Module, "__call__", module_calls.calling, _CALLS)


def leave_calls() -> None:
    undo(_CALLS)


def _unhook() -> None:
    leave_calls()
    undo(_SAVING)
    while _handles and not optimisers.away:
        _handles.pop().remove()


def _ending() -> None:
    remedies.offload.see_death(getattr(sys, "last_value", None))
    if isinstance(getattr(sys, "last_value", None), OutOfMemory):
        for remedy in remedies.ALL:
            if remedy.offered is None:
                kind = "without" if remedy is remedies.slices else "with"
                remedy.decline(f"memory did not run out in a model's pass {kind} gradients")
