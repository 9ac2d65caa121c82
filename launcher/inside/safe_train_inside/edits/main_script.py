"""Runs other code in place of the script in `python train.py`.

Python compiles that script in C, past every import hook. But first it asks sys.path_hooks whether the
script is an archive, and if one says yes it calls runpy._run_module_as_main instead. That is the way in.
"""

import os
import sys
from importlib.machinery import SourceFileLoader
from typing import Any, Callable

from ..features import install_feature
from ..patching import patch, undo
from . import private

_TITLE = "Changing a value in the script itself"


def intercept(code_of: Callable[[str], Any], prepare: Callable[[str], None]) -> None:
    """`code_of(path)` gives the code to run, or None to leave the script to Python.

    `prepare(path)` is called once sys.argv is set.
    """

    def path_hook(path: str) -> Any:
        # Only the interpreter itself asks with no Python frame below.
        code = code_of(path) if sys._getframe().f_back is None else None
        if code is None or not _run_next(path, code, prepare):
            raise ImportError(path)
        sys.path_hooks = [hook for hook in sys.path_hooks if hook is not path_hook]
        return object()

    sys.path_hooks.append(path_hook)


def _run_next(path: str, code: Any, prepare: Callable[[str], None]) -> bool:
    runpy: Any = __import__("runpy")

    def run(*_: object) -> None:
        undo(_TITLE)
        _restore_path(path)
        prepare(path)
        names = vars(sys.modules["__main__"])
        names.update(__file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path))
        try:
            exec(code, names)
        except BaseException:
            _hide_our_frame()
            raise

    return install_feature(
        _TITLE, private.SCRIPT, lambda: patch(runpy, "_run_module_as_main", lambda _: run, _TITLE)
    )


def _restore_path(script: str) -> None:
    """Python has put the supposed archive where the script's folder belongs."""
    sys.path_importer_cache.pop(script, None)
    if sys.path[:1] == [script]:
        del sys.path[0]
    if not getattr(sys.flags, "safe_path", False):
        sys.path.insert(0, os.path.dirname(os.path.realpath(script)))


def _hide_our_frame() -> None:
    original = sys.excepthook

    def excepthook(kind: Any, error: BaseException, traceback: Any) -> None:
        while traceback and traceback.tb_frame.f_globals is globals():
            traceback = traceback.tb_next
        original(kind, error.with_traceback(traceback), traceback)

    patch(sys, "excepthook", lambda _: excepthook, "traceback")
