"""What the job is made of: the project's modules, the small files and the variables that it reads."""

import os
import sys
import time
import zlib
from importlib.machinery import SourceFileLoader
from io import FileIO
from typing import Any, Callable, Dict, List, Optional, Set

from .. import events
from ..features import install_feature
from ..imports import after_import
from ..patching import patch
from ..protocol import Started, Used
from . import private

_TITLE = "Keeping out of torch.compile's way"
_OURS = os.path.dirname(os.path.dirname(__file__))
_NOT_THE_PROJECT = (os.path.dirname(os.__file__) + os.sep, _OURS, "/etc/", "<frozen")
_NOT_FILES = ("/proc/", "/sys/", "/dev/")
_LARGEST = 2**21
_MOST_INPUTS = 200
_MOST_VARIABLES = 500
_DATA = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".npy", ".npz", ".wav", ".flac", ".pyc")
# These read a variable for whoever calls them.
_GO_BETWEENS = ("os", "collections.abc", "_collections_abc", "posixpath", "ntpath")


class _Sources:
    def __init__(self) -> None:
        self._seen: Dict[str, Set[str]] = {"modules": set(), "inputs": set(), "variables": set()}
        self._new: Dict[str, Dict[str, Any]] = {}
        self._due = 0.0
        self._program: Optional[str] = None
        self._compiling: Callable[[], bool] = bool

    def install(self) -> None:
        patch(SourceFileLoader, "get_code", self._noting_modules, __name__)
        patch(type(os.environ), "__getitem__", self._noting_variables, __name__)
        after_import("torch", self._hide_from_the_compiler)
        self.report()

    def program(self) -> str:
        return self._program or ""

    def read(self, path: str) -> None:
        # A tool may ship the config that the job names.
        own = (is_project(path) and not path.startswith(_NOT_FILES)) or path.endswith(".yaml")
        if own and len(self._seen["inputs"]) < _MOST_INPUTS and not path.endswith(_DATA):
            self._add("inputs", path)

    def report(self) -> None:
        """Sends what is new. Before Python 3.8, and under `-m`, the program is known only after a while."""
        self._due = time.monotonic() + 1
        if not self._program:
            word = (getattr(sys, "argv", None) or [""])[0]
            found = os.path.abspath(word) if os.path.isfile(word) else ""
            if found != self._program:
                self._program = found
                events.send(Started(program=found, arguments=arguments(), parent=os.getppid()))
                self._loaded(found)
        new, self._new = self._new, {}
        if new:
            variables = list(new.get("variables", ()))
            events.send(
                Used(modules=new.get("modules", {}), inputs=new.get("inputs", {}), variables=variables)
            )

    def _add(self, field: str, path: str) -> None:
        if path not in self._seen[field]:
            self._seen[field].add(path)
            self._new.setdefault(field, {})[path] = checksum(path)
            if time.monotonic() >= self._due or not self._program:
                self.report()

    def _loaded(self, path: str) -> None:
        if path and is_project(path):
            self._add("modules", os.path.abspath(path))

    def _noting_modules(self, get_code: Any) -> Any:
        def noting(loader: Any, fullname: str) -> Any:
            with events.tolerated("safe-train could not note a module"):
                self._loaded(str(loader.path))
            return get_code(loader, fullname)

        return noting

    def _noting_variables(self, get: Any) -> Any:
        def noting(environment: Any, name: Any) -> Any:
            if not self._compiling() and type(name) is str and name not in self._seen["variables"]:
                self._read_variable(name)
            return get(environment, name)

        return noting

    def _read_variable(self, name: str) -> None:
        frame: Any = sys._getframe(1).f_back
        while frame and frame.f_globals.get("__name__") in _GO_BETWEENS:
            if frame.f_code.co_name in ("__iter__", "copy"):
                return
            frame = frame.f_back
        file = frame.f_code.co_filename if frame else "<"
        ours = is_project(file) or "omegaconf" in file
        if frame and ours and len(self._seen["variables"]) < _MOST_VARIABLES:
            self._seen["variables"].add(name)
            self._new.setdefault("variables", {})[name] = None

    def _hide_from_the_compiler(self, torch: Any) -> None:
        """torch.compile traces through os.environ, and must meet nothing there that breaks its graph."""
        if hasattr(getattr(torch, "compiler", None), "is_dynamo_compiling"):
            self._compiling = torch.compiler.is_dynamo_compiling
        elif hasattr(torch, "compile") and install_feature(_TITLE, private.OLD_COMPILER, bool):
            self._compiling = torch._utils.is_compiling


def is_project(path: str) -> bool:
    """Whether it is one of the job's own files, and not Python's, a library's or ours."""
    return not (path.startswith(_NOT_THE_PROJECT) or "site-packages" in path or "dist-packages" in path)


def arguments() -> List[str]:
    return [str(word) for word in getattr(sys, "argv", [])[1:200]]


def checksum(path: Any) -> Optional[int]:
    """None for a file that is missing or large. Opening a named pipe would use it up."""
    try:
        if os.path.isfile(path) and os.path.getsize(path) <= _LARGEST:
            with FileIO(path) as file:
                return zlib.crc32(file.read())
    except (OSError, ValueError):
        pass
    return None


_sources = _Sources()
install, program, read, report = _sources.install, _sources.program, _sources.read, _sources.report
