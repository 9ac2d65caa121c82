"""Checks a record against the types of its fields, so that a damaged one is refused before it is shown."""

import math
from collections.abc import Mapping
from dataclasses import is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

_hints = cache(get_type_hints)


def check_shape(value: object, shape: Any) -> None:
    if not _fits(value, shape):
        raise ValueError("it is damaged")


def _fits(value: Any, shape: Any) -> bool:
    if shape in (int, float):
        return isinstance(value, int | float) and math.isfinite(value)
    origin, parts = get_origin(shape), get_args(shape)
    if origin in (Union, UnionType):
        return any(_fits(value, part) for part in parts)
    if origin is Literal:
        return value in parts
    if origin is tuple and ... not in parts:
        return len(value) == len(parts) and all(map(_fits, value, parts))
    if origin in (list, tuple):
        return isinstance(value, list | tuple) and all(_fits(each, parts[0]) for each in value)
    if origin in (dict, Mapping):
        return isinstance(value, dict)
    if is_dataclass(value):
        return all(_fits(getattr(value, name), hint) for name, hint in _hints(shape).items())
    return shape is Any or origin is not None or is_dataclass(shape) or isinstance(value, shape)
