"""Keeps few activations, and computes the rest again in the backward pass.

It works where a tape is asked for gradients, so it serves `fit`, a model's own step and a hand-written loop.
In a traced function, `plan` chooses the segments and `graph` makes them. Outside one, `eager` does both.
"""

import contextlib
import functools
import weakref
from typing import Any, Iterator, List

from .... import events
from ....patching import patch
from .. import chosen, journal
from ..journal import RECOMPUTE
from ..library import Keras, tf, unconverted
from . import eager

_NO_GAIN = "the backward pass holds too little that could be computed again"
_MOST_LOOKS = 8  # at the backward passes of a job that has not asked for it

_helps: List[bool] = []  # for each backward pass that has been looked at
_models: "weakref.WeakKeyDictionary[Any, bool]" = weakref.WeakKeyDictionary()  # likewise, if called eagerly


def hook(backprop: Any) -> None:
    patch(backprop.GradientTape, "gradient", _gradient, RECOMPUTE)


def may_help() -> bool:
    return any(_helps)


def _is_on() -> bool:
    return (chosen.running[-1].choice if chosen.running else chosen.ordered("train")).recompute


def _found(helps: bool) -> None:
    _helps.append(helps)
    journal.offer(RECOMPUTE, "" if may_help() else _NO_GAIN)
    if helps and _is_on():
        journal.applied(RECOMPUTE, "train")
    elif _is_on() and not may_help():
        journal.declined(RECOMPUTE, "train", _NO_GAIN)


@contextlib.contextmanager
def eager_call(keras: Keras, model: Any) -> Iterator[None]:
    """Goes around the call of a model under a tape."""
    if model not in _models:
        _models[model] = False
        with events.tolerated("safe-train cannot recompute this model's activations"):
            _models[model] = eager.helps(keras, model)
            _found(_models[model])
    if _models[model] and _is_on():
        journal.applied(RECOMPUTE, "train")
        with eager.recomputing(keras):
            yield
    else:
        yield


def _gradient(plain: Any) -> Any:
    @unconverted
    @functools.wraps(plain)
    def gradient(tape: Any, target: Any, *args: Any, **kwargs: Any) -> Any:
        if tf.executing_eagerly():
            with eager.backward_pass():
                return plain(tape, target, *args, **kwargs)
        graph = tf.compat.v1.get_default_graph()
        if not graph.building_function or not (_is_on() or (not may_help() and len(_helps) < _MOST_LOOKS)):
            return plain(tape, target, *args, **kwargs)
        known = len(graph.get_operations())
        gradients = plain(tape, target, *args, **kwargs)
        with events.tolerated("safe-train cannot recompute this model's activations"):
            _consider(_tensors(target, graph), _tensors(gradients, graph), known)
        return gradients

    return gradient


def _tensors(nested: Any, graph: Any) -> List[Any]:
    leaves = tf.nest.flatten(nested, expand_composites=True)
    return [each for each in leaves if isinstance(each, tf.Tensor) and getattr(each, "graph", None) is graph]


def _consider(targets: List[Any], gradients: List[Any], known: int) -> None:
    from .graph import Passes

    passes = Passes(targets, gradients, known)
    if passes.plan.helps and _is_on():
        passes.rewire()
    _found(passes.plan.helps)
