"""Recognises a call of `fit` in a later attempt.

Counting the calls would not do: a script may skip the folds that it has finished, or run several at once.
"""

import contextlib
import dis
import hashlib
import numbers
import os
import re
import sys
from types import FrameType
from typing import Any, Dict, Iterator, List, NamedTuple, Optional

from ..library import np

# What a rung may change, and so must not tell two fits apart.
_SIZES = re.compile(r"(?i)batch|accum|worker|steps|attempt|^-*(b|bs)\b")
_SAMPLE = 16


class Identity(NamedTuple):
    place: str  # the calls and the turns of the `for` loops that led to it; always must match
    details: str  # must match too, unless one unfinished fit is all that the place has seen
    data: str


def of_fit(model: Any, arguments: Dict[str, Any], callbacks: List[Any], caller: FrameType) -> Identity:
    frames = list(_frames(caller))
    place = [
        [(os.path.basename(each.f_code.co_filename), each.f_lineno, _loop_values(each)) for each in frames],
        [arguments.get("epochs"), arguments.get("initial_epoch"), type(model).__name__],
    ]
    data = _digest([arguments.get("x"), arguments.get("y")])
    files = [str(getattr(callback, "filepath", "")) for callback in callbacks]
    details = [data, files, _command(), [_numbers_passed(each) for each in frames], _settings(model)]
    return Identity(_digest(place), _digest(details), data)


def _frames(frame: Optional[FrameType]) -> Iterator[FrameType]:
    ours = sys.modules["safe_train_inside"].__path__[0]
    while frame:
        if not frame.f_code.co_filename.startswith(ours):
            yield frame
        frame = frame.f_back


def _loop_values(frame: FrameType) -> List[Any]:
    """The variables of the `for` loops that the frame is in."""
    names: List[str] = []
    in_target = False
    for instruction in dis.get_instructions(frame.f_code):
        if instruction.opname == "FOR_ITER":
            in_target = instruction.offset < frame.f_lasti < instruction.argval
        elif in_target and instruction.opname.startswith("STORE_"):
            # Python 3.13 joins a store with the instruction after it.
            stored = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
            names.extend(stored[: instruction.opname.count("STORE_")])
            in_target = "LOAD" not in instruction.opname
        elif not instruction.opname.startswith(("UNPACK_", "EXTENDED_ARG")):
            in_target = False
    return [frame.f_locals.get(name, frame.f_globals.get(name)) for name in names]


def _numbers_passed(frame: FrameType) -> List[Any]:
    """Such as the fold that a worker process was given."""
    if frame.f_globals.get("__name__", "").startswith(("multiprocessing", "concurrent")):
        return []
    names = frame.f_code.co_varnames[: frame.f_code.co_argcount + frame.f_code.co_kwonlyargcount]
    values = [frame.f_locals.get(name) for name in names if not _SIZES.search(name)]
    return [value for value in values if isinstance(value, numbers.Integral)]


def _command() -> List[str]:
    words = sys.argv[1:]
    return [
        word
        for before, word in zip(["", *words], words)
        if not _SIZES.search(word)
        and not (before.startswith("-") and "=" not in before and _SIZES.search(before))
    ]


def _settings(model: Any) -> List[Any]:
    """The hyperparameters, which tell one trial of a search from the next."""
    settings = []
    for part in [model.optimizer, *model.layers]:
        with contextlib.suppress(Exception):
            config = {} if hasattr(part, "layers") else part.get_config()
            settings.append(
                {
                    name: value
                    for name, value in config.items()
                    if isinstance(value, (numbers.Real, str)) and name != "name" and not _SIZES.search(name)
                }
            )
    return settings


def _digest(value: Any) -> str:
    return hashlib.sha256(repr(_plain(value)).encode("utf-8", "replace")).hexdigest()[:16]


def _plain(value: Any) -> Any:
    """What can be seen of a value cheaply, without using it up, and alike in every process."""
    if value is None or isinstance(value, (bool, int, float, str, bytes, os.PathLike)):
        return value
    if isinstance(value, dict):
        return sorted((str(key), repr(_plain(each))) for key, each in value.items())
    if isinstance(value, (list, tuple)):
        return [len(value), *map(_plain, value[:1000])]
    if isinstance(value, (np.ndarray, np.generic)) or hasattr(value, "to_numpy") or hasattr(value, "numpy"):
        with contextlib.suppress(Exception):
            step = max(value.shape[0] // _SAMPLE, 1) if value.shape else 0
            sample = np.asarray(value[::step] if step else value)
            if sample.dtype.kind == "O":
                return [tuple(value.shape), _plain(sample.ravel()[:1000].tolist())]
            return [tuple(value.shape), hashlib.sha256(sample.tobytes()).hexdigest()]
    if hasattr(value, "element_spec"):
        return _plain(_sources(value))
    return getattr(value, "__name__", type(value).__name__)


def _sources(dataset: Any) -> List[Any]:
    """The arrays and file names that a tf.data pipeline starts from."""
    found = list(getattr(dataset, "_tensors", ()))
    for earlier in dataset._inputs() if hasattr(dataset, "_inputs") else ():
        found.extend(_sources(earlier))
    return found
