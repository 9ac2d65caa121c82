"""Stands in for `Module.__call__`. A healthy job runs this at every layer, so it is one flat function."""

import threading
import time
from typing import Any

import torch

from . import guard, passes, recomputing, slices
from .tensors import OutOfMemory

_SCALARS = (type(None), bool, int, float, str)


class _Thread(threading.local):
    inside = False  # a model's call


_thread = _Thread()


def calling(below: Any) -> Any:
    # In place of PyTorch's own first layer, and not on top of it, an inner call costs next to nothing.
    direct = below is torch.nn.Module._wrapped_call_impl
    thread, models, ends, tensor = _thread, passes.models, recomputing.ends, torch.Tensor
    grad_enabled, tracing, clock = torch.is_grad_enabled, torch._C._get_tracing_state, time.monotonic

    def __call__(self: Any, *args: Any, **kwargs: Any) -> Any:
        outermost = not thread.inside
        if outermost:
            model = models.get(id(self)) or passes.meet(self)
            if passes.stopped or not model.is_model or tracing():  # a tracer would record our look
                if direct and self._compiled_call_impl is None:
                    return self._call_impl(*args, **kwargs)
                return below(self, *args, **kwargs)
            seen = [grad_enabled(), self.training]
            for each in (*args, *kwargs.values()) if kwargs else args:
                is_dense = type(each) is tensor and not each.is_nested
                seen.append(each.shape if is_dense else None if type(each) in _SCALARS else object())
            is_news = seen != model.last or guard.left or model.was_short or clock() > passes.due
            if is_news:
                model.last = seen
                passes.begin(self, model, (args, kwargs))
            thread.inside = True
        result = None
        try:
            if direct and self._compiled_call_impl is None:
                result = self._call_impl(*args, **kwargs)
            else:
                result = below(self, *args, **kwargs)
            if ends and id(self) in ends:
                recomputing.block_ended(self, result)
            return result
        except OutOfMemory as error:
            joined = None if passes.stopped else slices.rescue(self, args, kwargs, error, outermost)
            if joined is None:
                raise
            return joined[0]
        finally:
            if outermost:
                thread.inside = False
                if is_news:
                    passes.end(model, result)

    return __call__
