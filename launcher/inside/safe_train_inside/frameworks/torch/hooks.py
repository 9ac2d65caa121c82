"""The one place where PyTorch is intercepted. The observer and the rescue listen to it.

Thin hooks stay on an optimiser, on a change between training and evaluation mode, on a loader and on
`torch.compile`. The compiler must not notice them.
"""

import functools
import sys
from typing import Any, Callable, List

from ... import events
from ...features import install_feature
from ...imports import after_import
from ...observer.progress import progress
from ...patching import around, patch
from . import private


def is_tracing(torch: Any) -> bool:
    """By TorchScript, which PyTorch is taking out."""
    return bool(getattr(getattr(torch, "jit", None), "is_tracing", bool)())


class Listener:
    def optimiser_made(self, optimiser: Any) -> None: ...

    def stepped(self, optimiser: Any) -> None: ...

    def mode_changed(self, mode: bool) -> None: ...

    def loader_began(self, loader: Any) -> None: ...

    def compiling(self) -> None: ...


class Hooks:
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self.listeners: List[Listener] = []
        # The next `quiet` steps of the optimiser with the id `counted` need only be counted.
        self.counted, self.quiet, self.every_step = 0, 0, False
        compiler = getattr(torch, "compiler", None)
        self.is_compiling: Callable[[], bool] = getattr(compiler, "is_compiling", bool)
        self.is_hidden = hasattr(compiler, "is_compiling") or not hasattr(torch, "compile")
        self._is_traced = getattr(compiler, "is_dynamo_compiling", self.is_compiling)
        self._codes: List[Any] = []
        self._skip: Callable[[Any], None] = self._codes.append
        self._set_compiler: Any = None

    def install(self) -> None:
        torch = self._torch
        self.own(Hooks.quietly)
        after_import("torch._dynamo.eval_frame", self._meet_compiler)
        register = getattr(sys.modules["torch.optim.optimizer"], "register_optimizer_step_post_hook", None)
        if register:
            register(self._step_hook())
        self._follow(torch.optim.Optimizer, "__init__", "optimiser_made")
        self._follow(torch.utils.data.DataLoader, "__iter__", "loader_began")
        patch(torch.nn.Module, "train", self._telling_changes, __name__)
        if hasattr(torch, "compile"):
            around(torch, "compile", self._compile, __name__)

    def own(self, function: Any) -> Any:
        """Keeps the compiler out of a function of ours. What that calls is still compiled."""
        self._skip(function.__code__)
        return function

    def quietly(self, work: Any, *args: Any) -> Any:
        """Runs our own code with the compiler off. An error costs a warning."""
        switch = self._set_compiler
        compiler = switch(None) if switch else None
        try:
            return work(*args)
        except Exception:
            with events.tolerated("safe-train could not follow this PyTorch training"):
                raise
        finally:
            if compiler is not None:
                switch(compiler)

    def _tell(self, name: str, *args: Any) -> None:
        if name == "optimiser_made" and not hasattr(args[0], "register_step_post_hook"):  # before PyTorch 2
            self._follow(type(args[0]), "step", "stepped")
        for listener in self.listeners:
            getattr(listener, name)(*args)

    def _meet_compiler(self, module: Any) -> None:
        def hide() -> None:
            self._skip, self._set_compiler = (
                module.skip_code,
                self._torch._C._dynamo.eval_frame.set_eval_frame,
            )
            for code in self._codes:
                self._skip(code)

        self.is_hidden &= install_feature("Following a model's passes", private.COMPILER, hide)

    def _step_hook(self) -> Any:
        is_traced, fields = self._is_traced, vars(progress)

        @self.own
        def after_step(optimiser: Any, args: Any, kwargs: Any) -> None:
            if is_traced():
                return
            if self.quiet > 0 and id(optimiser) == self.counted and not self.every_step:
                self.quiet -= 1
                fields["steps"] += 1  # a tiny model would notice even a look at the clock
            else:
                self.quietly(self._tell, "stepped", optimiser)

        return after_step

    def _follow(self, owner: Any, method: str, name: str) -> None:
        def wrap(original: Any) -> Any:
            @functools.wraps(original)
            @self.own
            def followed(thing: Any, *args: Any, **kwargs: Any) -> Any:
                result = original(thing, *args, **kwargs)
                if not self.is_compiling():
                    self.quietly(self._tell, name, thing)
                return result

            return followed

        patch(owner, method, wrap, __name__)

    def _telling_changes(self, original: Any) -> Any:
        @functools.wraps(original)
        @self.own
        def train(module: Any, mode: bool = True) -> Any:
            if not self.is_compiling() and getattr(module, "training", mode) is not mode:
                self.quietly(self._tell, "mode_changed", mode)
            return original(module, mode)

        return train

    def _compile(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        if not self.is_compiling():
            self.quietly(self._tell, "compiling")
        return result
