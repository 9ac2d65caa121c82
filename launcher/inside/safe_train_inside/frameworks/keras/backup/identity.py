"""Recognises a call of `fit` in a later attempt.

Counting the calls would not do: a script may skip the folds that it has finished, or run several at once.
"""

import contextlib
import dis
import functools
import hashlib
import inspect
import numbers
import os
import re
import sys
from types import CodeType, FrameType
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
    frames = [(each, _variables(each)) for each in _frames(caller)]
    place = [
        [
            (os.path.basename(frame.f_code.co_filename), frame.f_lineno, _loop_values(frame, variables))
            for frame, variables in frames
        ],
        [arguments.get("epochs"), arguments.get("initial_epoch"), type(model).__name__],
    ]
    data = _digest([arguments.get("x"), arguments.get("y")])
    files = [str(getattr(callback, "filepath", "")) for callback in callbacks]
    details = [data, files, _command(), [_numbers_passed(*each) for each in frames], _settings(model)]
    return Identity(_digest(place), _digest(details), data)


def of_examples(source: Any) -> Optional[str]:
    """Changes if a random split falls otherwise. None if the examples cannot be seen."""
    if hasattr(source, "element_spec"):
        held = _sources(source)
    elif inspect.isgenerator(source):
        held = list(inspect.getgeneratorlocals(source).values())
    elif hasattr(source, "__getitem__") and hasattr(source, "on_epoch_end"):  # a Sequence
        held = [value for name, value in sorted(vars(source).items()) if not _SIZES.search(name)]
    else:
        held = [source]
    held = [each for each in held if _has_rows(each)]
    return _digest(held) if held else None


def _has_rows(value: Any) -> bool:
    if isinstance(value, (list, dict)):
        return bool(value)
    if isinstance(value, tuple):  # and not an image's size
        return any(map(_has_rows, value))
    return (hasattr(value, "numpy") or hasattr(value, "to_numpy") or isinstance(value, np.ndarray)) and bool(
        len(value.shape)
    )


def _frames(frame: Optional[FrameType]) -> Iterator[FrameType]:
    ours = sys.modules["safe_train_inside"].__path__[0]
    while frame:
        if not frame.f_code.co_filename.startswith(ours):
            yield frame
        frame = frame.f_back


def _variables(frame: FrameType) -> Dict[str, Any]:
    if not frame.f_code.co_flags & inspect.CO_OPTIMIZED or sys.version_info >= (3, 13):
        return frame.f_locals
    # Asking refills the dictionary that `locals()` gives, and that would keep deleted models alive.
    if {"locals", "vars", "exec", "eval"}.intersection(frame.f_code.co_names):
        return {}
    shared = frame.f_locals
    variables = dict(shared)
    shared.clear()
    return variables


def _loop_values(frame: FrameType, variables: Dict[str, Any]) -> List[Any]:
    """The variables of the `for` loops that the frame is in."""
    return [
        variables.get(name, frame.f_globals.get(name)) for name in _loop_names(frame.f_code, frame.f_lasti)
    ]


@functools.lru_cache(maxsize=256)
def _loop_names(code: CodeType, offset: int) -> List[str]:
    names: List[str] = []
    in_target = False
    for instruction in dis.get_instructions(code):
        if instruction.opname == "FOR_ITER":
            in_target = instruction.offset < offset < instruction.argval
        elif in_target and instruction.opname.startswith("STORE_"):
            # Python 3.13 joins a store with the instruction after it.
            stored = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
            names.extend(stored[: instruction.opname.count("STORE_")])
            in_target = "LOAD" not in instruction.opname
        elif not instruction.opname.startswith(("UNPACK_", "EXTENDED_ARG")):
            in_target = False
    return names


def _numbers_passed(frame: FrameType, variables: Dict[str, Any]) -> List[Any]:
    """Such as the fold that a worker process was given."""
    if frame.f_globals.get("__name__", "").startswith(("multiprocessing", "concurrent")):
        return []
    names = frame.f_code.co_varnames[: frame.f_code.co_argcount + frame.f_code.co_kwonlyargcount]
    values = [variables.get(name) for name in names if not _SIZES.search(name)]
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
