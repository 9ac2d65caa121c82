"""The files that the job writes. The launcher finds on the disk what other native code saves."""

import os
import time
from typing import Any, Callable, Sequence, Set, Tuple

from .. import events
from ..features import install_feature
from ..imports import after_import
from ..patching import Builtin, around, patch, patch_open
from ..protocol import Wrote
from . import private, progress, sources

Watcher = Callable[[Any, Any], None]

_TITLE = "Seeing which files TensorFlow writes"
_MOST_NAMED = 5000
# These are named even after so many others, up to as many again.
_MODELS = (".pt", ".pth", ".ckpt", ".h5", ".keras", ".safetensors", ".tar", "*")
_PAUSE = 1.0
# Libraries that open files in C: the module, the function, and which argument is the path.
# The mode is a string, or the position of an argument.
_OPENERS: Sequence[Tuple[str, str, int, str, Any]] = (
    ("torch.serialization", "save", 1, "f", "w"),
    ("torch.jit", "RecursiveScriptModule.save", 1, "f", "w"),
    ("h5py", "File.__init__", 1, "name", 2),
    ("safetensors.torch", "serialize_file", 1, "filename", "w"),
    ("safetensors.numpy", "serialize_file", 1, "filename", "w"),
)
# Each returns the prefix of the files that it has written.
_TENSORFLOW_SAVERS = ("Checkpoint.save", "Checkpoint.write", "CheckpointManager.save", "Saver.save")
_DRAFT = len(".tmp") + 32  # what TensorFlow adds to a name until the file is whole


class Files:
    def __init__(self) -> None:
        self._written: Set[str] = set()
        self._due = 0.0

    def install(self) -> None:
        patch_open(self._watcher(0, "file", 1), __name__)
        for name in ("rename", "replace"):
            patch(os, name, self._standing_in, __name__)
        for module, function, position, keyword, mode in _OPENERS:
            after_import(module, self._hook(function, self._watcher(position, keyword, mode)))
        after_import("tensorflow", self._hook_savers)
        after_import(private.TENSORFLOW_FILES[0].partition(":")[0], self._hook_tensorflow_files)

    def _hook_tensorflow_files(self, module: Any) -> None:
        hook = self._hook("FileIO.__init__", self._watcher(1, "name", 2))
        install_feature(_TITLE, private.TENSORFLOW_FILES, lambda: hook(module))

    def _standing_in(self, rename: Any) -> Builtin:
        replacement = Builtin("os", rename, self._watcher(1, "dst", "w"))
        if rename in os.supports_dir_fd:
            os.supports_dir_fd.add(replacement)
        return replacement

    def _hook(self, function: str, watch: Watcher) -> Callable[[Any], None]:
        def watched(original: Any, *args: Any, **options: Any) -> Any:
            watch(args, options)
            return original(*args, **options)

        return lambda module: _wrap(module, function, watched)

    def _hook_savers(self, tf: Any) -> None:
        def saving(original: Any, *args: Any, **options: Any) -> Any:
            prefix = original(*args, **options)
            if isinstance(prefix, str):
                self._opened(os.path.abspath(prefix) + "*", "w")
            return prefix

        for function in _TENSORFLOW_SAVERS[:2]:  # TensorFlow 2 has a class of its own
            _wrap(tf.train, function, saving)
        for function in _TENSORFLOW_SAVERS:
            _wrap(getattr(tf.compat, "v1", tf).train, function, saving)

    def _watcher(self, position: int, keyword: str, mode: Any) -> Watcher:
        def watch(args: Any, options: Any) -> None:
            try:
                file = args[position] if len(args) > position else options.get(keyword)
                how = mode
                if not isinstance(mode, str):
                    how = args[mode] if len(args) > mode else options.get("mode", "r")
                path = os.path.abspath(os.fsdecode(file))
                # A folder that is there already is not the job's work. `tempfile` opens one to make a file.
                if not (how.strip("rbt") and os.path.isdir(path)):
                    self._opened(path[:-_DRAFT] if path[-_DRAFT:-32] == ".tmp" else path, how)
            except Exception:  # a descriptor, a buffer, or a mistake that the call itself will report
                pass

        return watch

    def _opened(self, path: str, mode: str) -> None:
        written = self._written
        if "r" not in mode or "+" in mode:
            most = _MOST_NAMED * (2 if path.endswith(_MODELS) else 1)
            new = path not in written and (len(written) < most or "" not in written)
            # A file that is written again is reported again now and then, as a sign of work.
            if new or time.monotonic() >= self._due:
                self._due = time.monotonic() + _PAUSE
                named = path if path in written or len(written) < most else ""
                written.add(named)
                events.send(Wrote(path=named, appends="a" in mode, step=progress.progress.steps))
        elif path not in written:
            sources.read(path)


def _wrap(owner: Any, function: str, hook: Any) -> None:
    *classes, name = function.split(".")
    for each in classes:
        owner = getattr(owner, each, None)
    if hasattr(owner, name):
        around(owner, name, hook, __name__)
