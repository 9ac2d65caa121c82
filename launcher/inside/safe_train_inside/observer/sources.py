"""What the job is made of: the project's modules, the small files and the variables that it reads."""

import os
import sys
import time
import zlib
from importlib.machinery import SourceFileLoader
from io import FileIO

from .. import events
from ..imports import after_import
from ..patching import patch
from ..protocol import Started, Used

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, Optional, Set

_OURS = os.path.dirname(os.path.dirname(__file__))
_NOT_THE_PROJECT = (os.path.dirname(os.__file__) + os.sep, _OURS, "/proc/", "/sys/", "/dev/", "/etc/")
_LARGEST = 2**21
_MOST_INPUTS = 200
_MOST_VARIABLES = 500
_DATA = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".npy", ".npz", ".wav", ".flac", ".pyc")
# These read a variable for whoever calls them.
_GO_BETWEENS = ("os", "collections.abc", "_collections_abc", "posixpath", "ntpath")

_modules: "Set[str]" = set()
_inputs: "Set[str]" = set()
_variables: "Set[str]" = set()
_new: "Dict[str, Dict[str, Any]]" = {}
_due = 0.0
_program: "Optional[str]" = None
_compiling: "Callable[[], bool]" = bool


def install() -> None:
    patch(SourceFileLoader, "get_code", _noting_modules, __name__)
    patch(os._Environ, "__getitem__", _noting_variables, __name__)
    after_import("torch", _hide_from_the_compiler)
    report()


def is_project(path: str) -> bool:
    return not (path.startswith(_NOT_THE_PROJECT) or "site-packages" in path or "dist-packages" in path)


def program() -> str:
    return _program or ""


def read(path: str) -> None:
    own = is_project(path) or path.endswith(".yaml")  # a tool may ship the config that the job names
    if len(_inputs) < _MOST_INPUTS and path not in _inputs and own and not path.endswith(_DATA):
        _inputs.add(path)
        _add("inputs", path, _checksum(path))


def report() -> None:
    """Sends what is new. Before Python 3.8, and under `-m`, the program is known only after a while."""
    global _due, _new, _program
    _due = time.monotonic() + 1
    if not _program:
        word = (getattr(sys, "argv", None) or [""])[0]
        found = os.path.abspath(word) if os.path.isfile(word) else ""
        if found != _program:
            _program = found
            events.send(Started(program=found, parent=os.getppid()))
            _loaded(found)
    news, _new = _new, {}
    if news:
        variables = list(news.get("variables", ()))
        events.send(Used(modules=news.get("modules", {}), inputs=news.get("inputs", {}), variables=variables))


def _add(field: str, name: str, checksum: "Optional[int]" = None) -> None:
    _new.setdefault(field, {})[name] = checksum
    if time.monotonic() >= _due or not _program:
        report()


def _checksum(path: str) -> "Optional[int]":
    """None for a file that is missing or large. Opening a named pipe would use it up."""
    try:
        if os.path.isfile(path) and os.path.getsize(path) <= _LARGEST:
            with FileIO(path) as file:
                return zlib.crc32(file.read())
    except (OSError, ValueError):
        pass
    return None


def _loaded(path: str) -> None:
    if path and is_project(path) and path not in _modules:
        _modules.add(path)
        _add("modules", os.path.abspath(path), _checksum(path))


def _noting_modules(get_code: "Any") -> "Any":
    def noting(self: "Any", fullname: str) -> "Any":
        with events.tolerated("safe-train could not note a module"):
            _loaded(str(self.path))
        return get_code(self, fullname)

    return noting


def _noting_variables(get: "Any") -> "Any":
    def noting(self: "Any", name: "Any") -> "Any":
        if not _compiling() and type(name) is str and name not in _variables:
            _read_variable(name)
        return get(self, name)

    return noting


def _read_variable(name: str) -> None:
    frame: Any = sys._getframe(1).f_back
    while frame and frame.f_globals.get("__name__") in _GO_BETWEENS:
        if frame.f_code.co_name in ("__iter__", "copy"):
            return
        frame = frame.f_back
    file = frame.f_code.co_filename if frame else "<"
    ours = (is_project(file) and not file.startswith("<frozen")) or "omegaconf" in file
    if frame and ours and len(_variables) < _MOST_VARIABLES:
        _variables.add(name)
        _new.setdefault("variables", {})[name] = None


def _hide_from_the_compiler(torch: "Any") -> None:
    """torch.compile traces through os.environ, and must meet nothing there that breaks its graph."""
    global _compiling
    newer = getattr(getattr(torch, "compiler", None), "is_dynamo_compiling", None)
    _compiling = newer or getattr(torch._utils, "is_compiling", bool)
