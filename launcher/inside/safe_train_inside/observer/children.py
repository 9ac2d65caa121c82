"""Reaches the processes that the job starts with a PYTHONPATH of its own."""

import os
from typing import Any

from ..imports import after_import
from ..patching import around
from ..protocol import VARIABLE

_FOLDER = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_ENV = 11  # its place among the arguments. Nobody passes so many by position.


def install() -> None:
    after_import("subprocess", lambda module: around(module.Popen, "__init__", _reaching, __name__))


def _reaching(start: Any, *args: Any, **options: Any) -> Any:
    try:
        env = dict(os.environ if options.get("env") is None else options["env"])
        paths = env.get("PYTHONPATH", "")
        if VARIABLE in env and _FOLDER not in paths.split(os.pathsep) and len(args) <= _ENV:
            options["env"] = {**env, "PYTHONPATH": os.pathsep.join(filter(None, [_FOLDER, paths]))}
    except Exception:  # a mistake that the call itself will report
        pass
    return start(*args, **options)
