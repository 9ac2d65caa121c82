"""The one way in which this code replaces another's function."""

import builtins
import functools
import io
import sys
from typing import Any, Callable, Dict, List, Tuple

Wrap = Callable[[Any], Any]

_INHERITED = object()
_patched: "Dict[Tuple[int, str], _Attribute]" = {}


def patch(owner: Any, name: str, wrap: Wrap, by: str) -> None:
    """Sets `owner.name` to `wrap(original)`. Each part, named in `by`, can patch an attribute only once."""
    attribute = _patched.setdefault((id(owner), name), _Attribute(owner, name))
    if not attribute.has(by):
        attribute.add(by, wrap)


def around(owner: Any, name: str, hook: Any, by: str) -> None:
    """A `patch` that calls `hook(original, ...)` in the function's place."""

    def wrap(original: Any) -> Any:
        return functools.wraps(original)(lambda *args, **kwargs: hook(original, *args, **kwargs))

    patch(owner, name, wrap, by)


def undo(by: str) -> None:
    """Takes off one part's patches, and leaves the others' on."""
    for attribute in _patched.values():
        attribute.remove(by)


class Builtin:
    """Stands for a function written in C: it can be pickled, and does not turn into a method in a class.

    `before` sees the arguments, and may return other keywords for the call.
    """

    def __init__(self, module: str, original: Any, before: Callable[..., Any]) -> None:
        self.__wrapped__, self._before = original, before
        self.__name__ = self.__qualname__ = original.__name__
        self.__module__, self.__doc__ = module, original.__doc__

    def __call__(self, *args: Any, **options: Any) -> Any:
        try:
            return self.__wrapped__(*args, **self._before(args, options) or options)
        except BaseException as error:
            # From Python 3.11 on, this keeps our frame out of the job's traceback.
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise

    def __reduce__(self) -> str:
        return str(self.__name__)


def patch_open(before: Callable[..., Any], by: str) -> None:
    plain = builtins.open
    replacement = Builtin("io", plain, before)
    # Python 3.10's pathlib keeps its own reference.
    for owner in (builtins, io, getattr(sys.modules.get("pathlib"), "_NormalAccessor", None)):
        if getattr(owner, "open", None) is plain:
            patch(owner, "open", lambda _: replacement, by)


class _Attribute:
    def __init__(self, owner: Any, name: str) -> None:
        self._owner, self._name = owner, name
        self._layers: List[Tuple[str, Wrap, Any, Any]] = []  # by, wrap, what lay below, what it gave

    def has(self, by: str) -> bool:
        return any(layer[0] == by for layer in self._layers)

    def add(self, by: str, wrap: Wrap) -> None:
        below = vars(self._owner).get(self._name, _INHERITED)
        replacement = wrap(getattr(self._owner, self._name, None))
        setattr(self._owner, self._name, replacement)
        self._layers.append((by, wrap, below, replacement))

    def remove(self, by: str) -> None:
        lifted = []
        # What the job has put on top of ours calls ours, and so both must stay.
        while self.has(by) and vars(self._owner).get(self._name) is self._layers[-1][3]:
            name, wrap, below, _ = self._layers.pop()
            lifted.append((name, wrap))
            if below is _INHERITED:
                delattr(self._owner, self._name)
            else:
                setattr(self._owner, self._name, below)
        for name, wrap in reversed(lifted):
            if name != by:
                self.add(name, wrap)
