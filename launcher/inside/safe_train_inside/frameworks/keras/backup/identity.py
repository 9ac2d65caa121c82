"""Recognises a call of `fit` in a later attempt. It goes by what objects have stored, and calls none of them.

Counting the calls would not do: a script may skip the folds that it has finished, or run several at once.
"""

import functools
import gc
import hashlib
import inspect
import os
import re
import sys
import traceback
from types import FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any, Dict, Iterator, List

from ....rescue import resuming
from ...tensorflow.library import is_array, np
from ...tensorflow.stage import learning_rate
from ..library import layers_of

# What a rung may change, what differs at every start, and what a fit leaves behind.
_INCIDENTAL = re.compile(
    r"(?i)batch|accum|worker|steps|attempt|name|seed|time|built|history|params|function$|graph|spec|^_*model$"
    r"|^(best|wait|stop|cooldown_counter|initial_value)|^(layers|inputs|outputs|optimizer|trainable_\w+)$"
)
_SIZES = re.compile(r"(?i)batch|accum|worker|steps|^-*(b|bs)\b")
_SAMPLE, _LONGEST, _MOST_OBJECTS = 16, 1000, 20_000
_LATER_THAN_2001 = 1e9  # a float that is a time


def place(arguments: Dict[str, Any]) -> str:
    ours = sys.modules[__name__.partition(".")[0]].__path__[0]
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(sys._getframe())]
    lines = [(os.path.basename(path), line) for path, line in frames if not path.startswith(ours)]
    return resuming.digest([lines, arguments.get("epochs"), arguments.get("initial_epoch")])


def settings(model: Any, arguments: Dict[str, Any], callbacks: List[Any], compiled: int) -> Dict[str, Any]:
    layers = [
        {k: v for k, v in vars(each).items() if not k.startswith("_") and "compile" not in k}
        for each in layers_of(model)
    ]
    words = sys.argv[1:]
    sized = [bool(_SIZES.search(word)) for word in words]
    command = [
        word
        for at, word in enumerate(words)
        if not (sized[at] or (at and sized[at - 1] and "=" not in words[at - 1]))
    ]
    return {
        "the model": digest(layers),
        "compile": compiled,
        "the learning rate": learning_rate(model.optimizer),
        "the data": digest(
            {name: each for name, each in arguments.items() if name not in ("callbacks", "verbose")}
        ),
        "the callbacks": digest(callbacks, with_texts=False),
        "the command": digest(command),
    }


def digest(value: Any, with_texts: bool = True) -> int:
    return int(
        resuming.digest([each for each in _facts(value, {}, True) if with_texts or type(each) is not str]),
        16,
    )


def _facts(value: Any, seen: Dict[int, Any], is_public: bool) -> Iterator[Any]:
    """Under a private name only floats and arrays count, since a library keeps its own counts there."""
    if issubclass(type(value), np.generic) or (type(value) is np.ndarray and not value.ndim):
        value = value.item()  # as tf.keras 2 keeps a regulariser's factor
    kind = type(value)
    if issubclass(kind, float):
        yield from [float(value)] * (not value > _LATER_THAN_2001)
    elif kind in (bool, int, str):
        yield from [value] * is_public
    elif id(value) in seen or len(seen) > _MOST_OBJECTS or issubclass(kind, (type, ModuleType)):
        return
    elif is_array(value) and (
        kind is np.ndarray or hasattr(kind, "to_numpy") or kind.__name__ == "EagerTensor"
    ):
        yield from _sample(value)
    # Layers are looked at one by one.
    elif not hasattr(kind, "add_weight") or hasattr(kind, "apply_gradients"):
        seen[id(value)] = value  # or else a later object could get the same id
        yield from [kind.__name__ if kind is not FunctionType else value.__qualname__] * is_public
        for name, each in list(_contents(value).items())[:_LONGEST]:
            if not _INCIDENTAL.search(str(name)):
                yield from _facts(
                    each, seen, (is_public or kind is FunctionType) and not str(name).startswith("_")
                )


def _contents(value: Any) -> Dict[Any, Any]:
    kind = type(value)
    if issubclass(kind, dict):
        return dict(dict.items(value))
    if issubclass(kind, (list, tuple)):
        return dict(
            enumerate((list if issubclass(kind, list) else tuple).__getitem__(value, slice(_LONGEST)))
        )
    if kind is FunctionType:
        cells = dict(zip(value.__code__.co_freevars, map(gc.get_referents, value.__closure__ or ())))
        return {**cells, "defaults": value.__defaults__}
    if kind is MethodType or kind is functools.partial:
        return dict(enumerate(gc.get_referents(value)))
    if kind is GeneratorType:
        return dict(inspect.getgeneratorlocals(value))
    return dict(object.__getattribute__(value, "__dict__")) if kind.__dictoffset__ else {}


def _sample(array: Any) -> Iterator[Any]:
    if len(array.shape):
        sample = np.asarray(array[:: max(array.shape[0] // _SAMPLE, 1)])
        data = (
            repr(sample.tolist()).encode("utf-8", "replace") if sample.dtype.kind == "O" else sample.tobytes()
        )
        yield tuple(array.shape), hashlib.sha256(data).hexdigest()
