"""The hooks on forward and backward passes, which come and go, and which the compiler must not notice."""

import functools
import sys
import threading
from contextlib import contextmanager
from typing import Any, Iterator, List

from ....features import is_there
from ....patching import patch, undo
from .. import private
from ..hooks import Hooks, is_tracing

_FORWARD, _BACKWARD = __name__ + ".forward", __name__ + ".backward"
# What a look at a model costs, where a module without weights, such as a loss or a transform, costs one.
# A loader may call several transforms for each example before the model's first pass.
_MODEL = 5000

_hidden: List[None] = []


@contextmanager
def unseen() -> Iterator[None]:
    """For passes that are safe-train's own, and not the job's."""
    _hidden.append(None)
    try:
        yield
    finally:
        _hidden.pop()


class Passes:
    def __init__(self, torch: Any, hooks: Hooks) -> None:
        self._torch, self._hooks = torch, hooks
        self._observer: Any = None
        self._left = 0
        self._on = False
        self._depth = 0
        self._switching = threading.Lock()
        # The compiler passes this attribute by, so that it neither traces the hook nor misses it later.
        # Before Python 3.10, a thread could lose it between PyTorch's test of it and the call.
        has_slot = all(map(is_there, private.PASSES)) and sys.version_info >= (3, 10)
        self._entry = "_compiled_call_impl" if has_slot else "__call__"

    def start(self, observer: Any) -> None:
        self._observer = observer
        if self._hooks.is_hidden:
            patch(self._torch.autograd, "backward", self._wrap_backward, _BACKWARD)

    def look(self, passes: int) -> None:
        """Shows the observer so many more forward passes."""
        self._left = passes * _MODEL
        self._settle()

    @property
    def looking(self) -> bool:
        return self._left > 0

    def leave_backward(self) -> None:
        undo(_BACKWARD)

    def _settle(self) -> None:
        # It never waits: a forked worker may have inherited the lock shut.
        if self._switching.acquire(blocking=False):
            try:
                wanted = self._left > 0 and not self._depth and self._hooks.is_hidden
                if wanted and not self._on:
                    patch(self._torch.nn.Module, self._entry, self._wrap_forward, _FORWARD)
                elif self._on and not wanted:
                    undo(_FORWARD)
                self._on = wanted
            finally:
                self._switching.release()

    def _wrap_forward(self, original: Any) -> Any:
        compiling, quietly = self._hooks.is_compiling, self._hooks.quietly

        @self._hooks.own
        def forward(*args: Any, **kwargs: Any) -> Any:
            call = original or type(args[0])._call_impl
            if compiling() or not quietly(self._enter_forward, args[0], args[1:], kwargs):
                return call(*args, **kwargs)
            try:
                result = call(*args, **kwargs)
                quietly(self._observer.pass_ended)
                return result
            finally:
                quietly(self._nest, -1)

        return forward

    def _enter_forward(self, module: Any, args: Any, kwargs: Any) -> bool:
        if self._depth or _hidden or is_tracing(self._torch):
            return False
        if self._torch.utils.data.get_worker_info():
            self.look(0)
            return False
        self._left -= 1
        if next(module.parameters(), None) is None:
            self._settle()
            return False
        self._left -= _MODEL - 1
        self._observer.pass_began(module, args, kwargs)
        self._nest(1)
        return True

    def _nest(self, change: int) -> None:
        """The hook is off inside a pass, so that the layers run, and are compiled, as they would be bare."""
        self._depth += change
        self._settle()

    def _wrap_backward(self, original: Any) -> Any:
        compiling, quietly = self._hooks.is_compiling, self._hooks.quietly

        @functools.wraps(original)
        @self._hooks.own
        def backward(tensors: Any, *args: Any, **kwargs: Any) -> Any:
            if compiling() or self._depth or _hidden:
                return original(tensors, *args, **kwargs)
            quietly(self._observer.backward_began, tensors)
            quietly(self._nest, 1)
            try:
                result = original(tensors, *args, **kwargs)
                quietly(self._observer.backward_ended)
                return result
            finally:
                quietly(self._nest, -1)

        return backward
