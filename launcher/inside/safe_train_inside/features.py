"""Installs a feature whole or not at all, so that a library's new release costs that feature at worst.

An adapter lists the private names that it needs in its `private.py`, each as `module:Class.attribute`.
"""

import sys
from typing import Any, Callable, Sequence

from . import events
from .patching import undo
from .protocol import Unavailable


def install_feature(title: str, private: Sequence[str], install: Callable[[], Any]) -> bool:
    """`install` makes its patches with `by=title`. The title begins a sentence, as "Resuming" does."""
    missing = [name.partition(":")[2] for name in private if not is_there(name)]
    try:
        if not missing:
            install()
            return True
        why = f"this release of {private[0].replace(':', '.').partition('.')[0]} has no `{missing[0]}`"
    except Exception as error:
        undo(title)
        why = f"it could not be set up ({type(error).__name__}: {str(error).strip()})"
    events.send(Unavailable(feature=title, text=why))
    return False


def is_there(name: str) -> bool:
    """An attribute of instances counts if a constructor sets it."""
    module, _, path = name.partition(":")
    *owners, last = path.split(".")
    owner: Any = sys.modules.get(module)
    for each in owners:
        owner = getattr(owner, each, None)
    if owner is None or hasattr(owner, last):
        return owner is not None
    return any(last in _names_in(vars(kind).get("__init__")) for kind in getattr(owner, "__mro__", ()))


def _names_in(function: Any) -> Sequence[str]:
    while hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    return function.__code__.co_names if hasattr(function, "__code__") else ()
