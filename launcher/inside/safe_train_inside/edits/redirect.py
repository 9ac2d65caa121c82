"""Has the job read an edited copy where it opens a config file. Writing is never redirected.

The job goes on seeing the original's path, in `file.name` and in `__file__` alike.
"""

import functools
import io
import os
from importlib.machinery import SourceFileLoader
from typing import Any, Mapping, Optional, Sequence

from .. import events
from ..imports import after_import
from ..patching import patch, patch_open
from ..protocol import JobConfig


def install(job_config: JobConfig) -> None:
    files = _Files(job_config.files)
    _hook_open(files)
    _hook_imports(files)
    for package in ("tensorflow", "tensorflow_core"):
        after_import(f"{package}.python.lib.io.file_io", functools.partial(_hook_gfile, files))


class _Files:
    def __init__(self, job_config: Sequence[Mapping[str, Any]]) -> None:
        self._orders = {os.path.normcase(order["original"]): order for order in job_config}
        self._names = {os.path.normcase(name) for order in job_config for name in order["names"]}

    def copy_of(self, file: Any, mode: Any = "r") -> Optional[str]:
        """The path to read in its place, if there is one."""
        try:
            path = os.path.normcase(os.fsdecode(file))
            # Most files are ruled out here, without touching the disk.
            if os.path.basename(path) not in self._names:
                return None
            order = self._orders[os.path.normcase(os.path.realpath(path))]
            unchanged = os.stat(path).st_mtime_ns == order["modified"]
            writes = not set(mode) <= set("rbtU")
        except (KeyError, OSError, TypeError, ValueError):
            return None
        if writes:
            events.warn(
                f"The job itself writes to {order['original']}, so a changed setting may end up in it."
            )
        elif not unchanged:
            events.warn(f"{order['original']} was changed during the attempt, and is read as it now is.")
        elif os.path.exists(order["copy"]):
            return str(order["copy"])
        return None


def _hook_open(files: _Files) -> None:
    def redirect(args: Any, options: Any) -> Any:
        copy = files.copy_of(
            args[0] if args else options.get("file"), args[1] if args[1:] else options.get("mode", "r")
        )
        return copy and len(args) < 8 and dict(options, opener=lambda _, flags: os.open(copy, flags))

    patch_open(redirect, __name__)
    if hasattr(io, "open_code"):  # which runpy uses
        patch(io, "open_code", lambda old: lambda path: old(files.copy_of(path) or path), __name__)


def _hook_imports(files: _Files) -> None:
    loader: Any = SourceFileLoader
    get_data, path_stats = loader.get_data, loader.path_stats

    def redirected_data(self: Any, path: str) -> Any:
        return get_data(self, files.copy_of(path) or path)

    def no_stats(self: Any, path: str) -> Any:
        # Without the source's age, Python neither reads cached bytecode nor writes it.
        if files.copy_of(path):
            raise OSError("its edited copy is never cached")
        return path_stats(self, path)

    patch(loader, "get_data", lambda _: redirected_data, __name__)
    patch(loader, "path_stats", lambda _: no_stats, __name__)


def _hook_gfile(files: _Files, file_io: Any) -> None:
    """TensorFlow opens files in C++."""
    initialise = file_io.FileIO.__init__

    @functools.wraps(initialise)
    def redirected(self: Any, name: Any, mode: str, *args: Any, **options: Any) -> None:
        initialise(self, files.copy_of(name, mode) or name, mode, *args, **options)

    patch(file_io.FileIO, "__init__", lambda _: redirected, __name__)
