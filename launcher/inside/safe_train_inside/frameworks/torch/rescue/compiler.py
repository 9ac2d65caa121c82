"""`torch.compile` and CUDA graphs. Neither may meet our hooks, so those come off for good."""

import functools
import inspect
from typing import Any, Callable

import torch

from .... import events
from ....imports import after_import, before_import
from ....patching import patch
from . import hooks, passes
from .remedies import recompute

_BUDGET = 0.3  # of the activations that the compiler would keep by default


def install() -> None:
    patch(torch.cuda.CUDAGraph, "capture_begin", _capturing, __name__)
    # As it is imported, the compiler events which function is PyTorch's own way to call a module.
    before_import(["torch._dynamo.utils"], hooks.leave_calls)
    after_import("torch._dynamo.utils", lambda _: hooks.take_calls())
    after_import(
        "torch._dynamo.eval_frame", lambda it: patch(it.OptimizeContext, "__call__", _wrap, __name__)
    )


def _capturing(original: Any) -> Any:
    @functools.wraps(original)
    def capture_begin(*args: Any, **kwargs: Any) -> Any:
        with events.tolerated("safe-train could not take its hooks off"):
            passes.stop("the job uses CUDA graphs, whose memory must stay where it is")
        return original(*args, **kwargs)

    return capture_begin


def _wrap(original: Any) -> Any:
    def __call__(self: Any, target: Any) -> Any:
        if inspect.isfunction(target):  # libraries mark functions that a job may never call
            self.enter_exit_hooks.insert(0, _compiling)
        else:
            _compiling()
        return original(self, target)

    return __call__


def _compiling() -> Callable[[], Any]:
    """Returns what the compiler calls afterwards."""
    if not passes.stopped:
        with events.tolerated("safe-train could not take its hooks off"):
            passes.stop("the job uses torch.compile", spared=recompute)
            after_import("torch._functorch.config", _set_budget)
    return tuple


def _set_budget(config: Any) -> None:
    if not hasattr(config, "activation_memory_budget"):
        recompute.decline("the compiler of this PyTorch has no memory budget")
    elif config.activation_memory_budget <= _BUDGET:
        recompute.decline("the job has already lowered the compiler's memory budget")
    elif recompute.ordered:
        config.activation_memory_budget = _BUDGET
        recompute.apply(f"torch.compile kept {_BUDGET:.0%} of its activations, and computed the rest again.")
    else:
        recompute.offer()
