"""The files that the job writes, and those of an earlier attempt that it reads."""

import json
import os
import time
from io import FileIO

from .. import events
from ..imports import after_import
from ..patching import Builtin, patch, patch_open
from ..protocol import Reread, Wrote
from . import progress, sources

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Sequence, Set, Tuple

_MOST_NAMED = 5000
# These are named even after so many others, up to as many again.
_MODELS = (".pt", ".pth", ".ckpt", ".h5", ".keras", ".safetensors", ".tar", "*")
_PAUSE = 1.0
# Libraries that open files in C: the module, the function, and which argument is the path.
# The mode is a string, or the position of an argument. A * marks a path that is the prefix of several files.
_OPENERS: "Sequence[Tuple[str, str, int, str, Any]]" = (
    ("torch.serialization", "_open_zipfile_writer", 0, "name_or_buffer", "w"),
    ("torch.jit._script", "RecursiveScriptModule.save", 1, "f", "w"),
    ("h5py._hl.files", "make_fid", 0, "name", 1),
    ("safetensors.torch", "serialize_file", 1, "filename", "w"),
    ("safetensors.torch", "load_file", 0, "filename", "r"),
    ("safetensors.numpy", "serialize_file", 1, "filename", "w"),
    ("tensorflow.python.lib.io.file_io", "FileIO.__init__", 1, "name", 2),
    ("tensorflow.python.lib.io.file_io", "rename_v2", 1, "dst", "w"),
    ("tensorflow.python.checkpoint.checkpoint", "TrackableSaver.save", 1, "file_prefix", "w*"),
    ("tensorflow.python.training.tracking.util", "TrackableSaver.save", 1, "file_prefix", "w*"),
    ("tensorflow.python.training.saver", "Saver.save", 2, "save_path", "w*"),
    ("tensorflow.python.training.saver", "Saver.restore", 2, "save_path", "r*"),
    ("tensorflow.python.training.py_checkpoint_reader", "NewCheckpointReader", 0, "filepattern", "r*"),
)

_written: "Set[str]" = set()
_earlier: "Set[str]" = set()
_due = 0.0


def install(earlier: str) -> None:
    if earlier:
        with FileIO(earlier) as file:
            _earlier.update(json.load(file)["written"])
    patch_open(_watcher(0, "file", 1), __name__)
    for name in ("rename", "replace"):
        patch(os, name, _standing_in(_watcher(1, "dst", "w")), __name__)
    for module, *entry in _OPENERS:
        after_import(module, lambda found, entry=entry: _hook(found, *entry))  # type: ignore[misc]


def _standing_in(watch: "Any") -> "Any":
    def wrap(original: "Any") -> Builtin:
        replacement = Builtin("os", original, watch)
        if original in os.supports_dir_fd:
            os.supports_dir_fd.add(replacement)
        return replacement

    return wrap


def _hook(owner: "Any", function: str, position: int, keyword: str, mode: "Any") -> None:
    import functools

    *classes, name = function.split(".")
    for each in classes:
        owner = getattr(owner, each, None)
    watch = _watcher(position, keyword, mode)

    def wrap(original: "Any") -> "Any":
        @functools.wraps(original)
        def watched(*args: "Any", **options: "Any") -> "Any":
            watch(args, options)
            return original(*args, **options)

        return watched

    if hasattr(owner, name):
        patch(owner, name, wrap, __name__)


def _watcher(position: int, keyword: str, mode: "Any") -> "Callable[[Any, Any], None]":
    def watch(args: "Any", options: "Any") -> None:
        try:
            file = args[position] if len(args) > position else options.get(keyword)
            how = (
                mode
                if isinstance(mode, str)
                else args[mode]
                if len(args) > mode
                else options.get("mode", "r")
            )
            if hasattr(file, "numpy"):  # TensorFlow passes a path as a tensor
                file = file.numpy()
            path = os.path.abspath(os.fsdecode(file)) + "*" * ("*" in how)
            # A folder that is there already is not the job's work. `tempfile` opens one to make a file in it.
            if not (how.strip("rbt") and os.path.isdir(path)):
                _opened(path, how)
        except Exception:  # a descriptor, a buffer, or a mistake that the call itself will report
            pass

    return watch


def _opened(path: str, mode: str) -> None:
    global _due
    if "r" not in mode or "+" in mode:
        most = _MOST_NAMED * (2 if path.endswith(_MODELS) else 1)
        new = path not in _written and (len(_written) < most or "" not in _written)
        # A file that is written again is reported again now and then, as a sign of work.
        if new or time.monotonic() >= _due:
            _due = time.monotonic() + _PAUSE
            named = path if path in _written or len(_written) < most else ""
            _written.add(named)
            events.send(Wrote(path=named, appends="a" in mode, step=progress.progress.steps))
    elif path not in _written:
        sources.read(path.rstrip("*"))
        if _earlier and (path in _earlier or (path.endswith("*") and _has_earlier(path[:-1]))):
            _earlier.discard(path)
            events.send(Reread(path=path, step=progress.progress.steps))


def _has_earlier(prefix: str) -> bool:
    return any(prefix.startswith(each[:-1]) for each in _earlier if each.endswith("*"))
