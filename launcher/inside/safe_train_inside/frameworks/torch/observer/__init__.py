"""Sees how a PyTorch training stands. It changes nothing.

Passes through a model are looked at only until the first update, and for a moment after a sign of change.
"""

import atexit
from contextlib import contextmanager
from typing import Any, Iterator, List

from ..hooks import Hooks
from .observer import Observer
from .passes import Passes, unseen

__all__ = ["install", "one_pass", "unseen"]
_observers: List[Observer] = []


def install(torch: Any, hooks: Hooks) -> None:
    passes = Passes(torch, hooks)
    observer = Observer(torch, hooks, passes)
    _observers.append(observer)
    hooks.listeners.append(observer)
    passes.start(observer)
    atexit.register(hooks.quietly, observer.ending)


@contextmanager
def one_pass(model: Any, batch: int) -> Iterator[None]:
    """For the slices of a batch, which count as the one forward and backward pass that the job asked for."""
    for observer in _observers:
        observer.sliced_pass_began(model, batch)
    with unseen():
        yield
    for observer in _observers:
        observer.backward_ended()
