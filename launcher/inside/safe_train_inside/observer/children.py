"""Reaches the processes that the job starts with a PYTHONPATH of its own."""

import os

from ..imports import after_import
from ..patching import patch
from ..protocol import VARIABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FOLDER = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_ENV = 6  # its place among the arguments, on every platform


def install() -> None:
    after_import("subprocess", lambda module: patch(module.Popen, "_execute_child", _reaching, __name__))


def _reaching(execute: "Any") -> "Any":
    def reaching(self: "Any", *args: "Any", **options: "Any") -> "Any":
        try:
            env = dict(os.environ if args[_ENV] is None else args[_ENV])
            paths = env.get("PYTHONPATH", "")
            if VARIABLE in env and _FOLDER not in paths.split(os.pathsep):
                env["PYTHONPATH"] = os.pathsep.join(filter(None, [_FOLDER, paths]))
                args = (*args[:_ENV], env, *args[_ENV + 1 :])
        except Exception:  # a mistake that the call itself will report
            pass
        return execute(self, *args, **options)

    return reaching
