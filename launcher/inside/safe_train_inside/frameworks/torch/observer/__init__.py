"""Sees how a PyTorch training stands. It changes nothing.

Three thin hooks stay: on an optimiser, on a change between training and evaluation mode, and on a loader.
Passes through a model are looked at only until the first update, and for a moment after one of those signs.
"""

import atexit
import functools
import sys
import time
from contextlib import contextmanager
from typing import Any, Callable, Iterator, List

from ....imports import after_import
from ....observer.progress import progress
from ....patching import patch
from ....protocol import JobConfig
from .lookout import Lookout, unseen
from .observer import Observer

__all__ = ["install", "one_pass", "unseen"]
_observers: List[Observer] = []


def install(job_config: JobConfig) -> None:
    if job_config.watch:
        after_import("torch", _hook)


@contextmanager
def one_pass(model: Any, batch: int) -> Iterator[None]:
    """For the slices of a batch, which count as the one forward and backward pass that the job asked for."""
    for seen in _observers:
        seen.sliced_pass_began(model, batch)
    with unseen():
        yield
    for seen in _observers:
        seen.backward_ended()


def _hook(torch: Any) -> None:
    lookout = Lookout(torch)
    seen = Observer(torch, lookout)
    _observers.append(seen)
    compiling, quietly, own = lookout.compiling, lookout.quietly, lookout.own

    tracing = getattr(getattr(torch, "compiler", None), "is_dynamo_compiling", compiling)
    clock = time.monotonic

    def followed_by(tell: Callable[[Any], None]) -> Any:
        def wrap(original: Any) -> Any:
            @functools.wraps(original)
            @own
            def method(self: Any, *args: Any, **kwargs: Any) -> Any:
                result = original(self, *args, **kwargs)
                if not compiling():
                    quietly(tell, self)
                return result

            return method

        return wrap

    def telling_changes(original: Any) -> Any:
        @functools.wraps(original)
        @own
        def train(self: Any, mode: bool = True) -> Any:
            if not compiling() and getattr(self, "training", mode) is not mode:
                quietly(seen.mode_changed, mode)
            return original(self, mode)

        return train

    @own
    def after_step(optimiser: Any, args: Any, kwargs: Any) -> None:
        if tracing():
            return
        if id(optimiser) == seen.counted and progress.phase == "training" and clock() < seen.quiet_until:
            progress.steps += 1  # a tiny model would notice even a few more calls
        else:
            quietly(seen.stepped, optimiser)

    register = getattr(sys.modules["torch.optim.optimizer"], "register_optimizer_step_post_hook", None)

    def made(optimiser: Any) -> None:
        if not register:  # before PyTorch 2
            patch(type(optimiser), "step", followed_by(seen.stepped), __name__)
        seen.optimiser_made(optimiser)

    if register:
        register(after_step)
    patch(torch.optim.Optimizer, "__init__", followed_by(made), __name__)
    patch(torch.nn.Module, "train", telling_changes, __name__)
    patch(torch.utils.data.DataLoader, "__iter__", followed_by(seen.loader_began), __name__)
    lookout.start(seen)
    atexit.register(quietly, seen.ending)
