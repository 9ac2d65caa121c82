"""Replaces parts of Keras for as long as a step is traced or run, so that nothing of ours gets saved."""

import contextlib
from typing import Any, Iterator

_ABSENT = object()


@contextlib.contextmanager
def shadowed(owner: Any, name: str, value: Any) -> Iterator[None]:
    """`owner` is a class that defines the name, or any instance."""
    before = vars(owner).get(name, _ABSENT)
    _set(owner, name, value)
    try:
        yield
    finally:
        _set(owner, name, before)


def _set(owner: Any, name: str, value: Any) -> None:
    if isinstance(owner, type):
        setattr(owner, name, value)
    elif value is _ABSENT:
        del vars(owner)[name]
    else:
        vars(owner)[name] = value  # past Keras's tracking of attributes
