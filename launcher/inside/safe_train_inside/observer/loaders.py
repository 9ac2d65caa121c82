"""The batch size that the job gives to DataLoader, to Keras or to Dataset.batch, and from which line."""

import functools
import os
import sys
import zlib
from typing import Any, Dict, List

from .. import events
from ..edits.given import loader_changes
from ..patching import patch
from .given import Values
from .sources import is_project

_MOST_LOADERS = 30
_MOST_FRAMES = 3
_KERAS_DEFAULT = 32
# Where each call takes these by position, counting `self`.
_POSITIONS = {
    "DataLoader": {"dataset": 1, "batch_size": 2, "shuffle": 3, "sampler": 4, "num_workers": 6},
    "BatchSampler": {"sampler": 1, "batch_size": 2},
    "fit": {"x": 1, "batch_size": 3},
    "evaluate": {"x": 1, "batch_size": 3},
    "predict": {"x": 1, "batch_size": 2},
    "batch": {"batch_size": 1},
    "padded_batch": {"batch_size": 1},
}
_PLUMBING = ("safe_train_inside", "torch.", "tensorflow.", "keras.", "tf_keras.")


def hook(name: str, module: Any, seen: Values) -> None:
    if name.startswith("torch"):
        for call in ("DataLoader", "BatchSampler"):
            _watch(getattr(module, call), "__init__", call, seen)
    elif name.endswith("keras"):
        for call in ("fit", "evaluate", "predict") if "Model" in vars(module) else ():
            _watch(module.Model, call, call, seen)
    elif hasattr(module, "data"):
        base = [kind for kind in module.data.Dataset.__mro__ if "batch" in vars(kind)][-1]
        for call in ("batch", "padded_batch"):
            _watch(base, call, call, seen)


def _watch(owner: Any, method: str, call: str, seen: Values) -> None:
    positions = _POSITIONS[call]

    def wrap(original: Any) -> Any:
        @functools.wraps(original)
        def watched(*args: Any, **options: Any) -> Any:
            with events.tolerated(f"safe-train could not read a call of {call}"):
                named = dict(options, **{key: args[at] for key, at in positions.items() if at < len(args)})
                for key, value in _see(call, named, sys._getframe(1), seen).items():
                    if key in named and key not in options:
                        args = (*args[: positions[key]], value, *args[positions[key] + 1 :])
                    else:
                        options[key] = value
                del named
            return original(*args, **options)

        vars(watched)["autograph_info__"] = None  # AutoGraph leaves such a function alone
        return watched

    patch(owner, method, wrap, __name__)


def _see(call: str, named: Dict[str, Any], frame: Any, seen: Values) -> Dict[str, int]:
    """Returns the arguments to change."""
    sizes = {name: size for name, size in _sizes(call, named).items() if size}
    callers = _callers(frame) if sizes or call == "fit" else []
    if not callers:
        return {}
    sampler = named.get("sampler")
    shuffles = named.get("shuffle") is True or getattr(sampler, "shuffle", None) is True
    shuffles = shuffles or "Random" in type(sampler).__name__
    frames = [[os.path.abspath(each.f_code.co_filename), each.f_lineno] for each in callers]
    marks = [_mark(each.f_code) for each in callers]
    loader = {"call": call, "frames": frames, "marks": marks, "shuffles": shuffles, "sizes": sizes}
    changes = {}
    if seen.edits:
        changes = loader_changes(seen.edits, seen.program(), loader)
        sizes.update(changes)
    # The latest fit is the one that fails, so it stands last.
    known = seen.given.loaders
    earlier = [each for each in known if each["call"] == call][-1:] if call == "fit" else known
    if loader not in earlier:
        others = [each for each in known if each != loader]
        seen.given.loaders = [*others[: _MOST_LOADERS - 1], loader]
        seen.report()
    return changes


def _mark(code: Any) -> int:
    """It stays the same when the code's file gets another name, or a number in it is changed."""
    return zlib.crc32(ascii((code.co_name, code.co_varnames, code.co_names)).encode())


def _sizes(call: str, named: Dict[str, Any]) -> Dict[str, int]:
    batch = _count(named.get("batch_size"))
    if call not in ("fit", "evaluate", "predict"):
        # How a stream is shared out depends on the number of workers, so that must stay.
        streams = any(each.__name__ == "IterableDataset" for each in type(named.get("dataset")).__mro__)
        return {"batch_size": batch, "num_workers": 0 if streams else _count(named.get("num_workers"))}
    # Keras makes the batches of arrays only. Given a number of steps, a smaller batch would leave data out.
    if not _is_array(named.get("x")) or named.get("steps") or (named.get("steps_per_epoch") and not batch):
        return {}
    sizes = {"batch_size": batch or _KERAS_DEFAULT}
    validates = named.get("validation_split") or _is_array(named.get("validation_data"))
    if validates and not named.get("validation_steps") and _takes_validation_batch():
        sizes["validation_batch_size"] = _count(named.get("validation_batch_size")) or sizes["batch_size"]
    return sizes


def _takes_validation_batch() -> bool:
    version = str(vars(sys.modules.get("tensorflow", sys)).get("__version__", ""))
    return not version.startswith(("1.", "2.0.", "2.1."))


def _is_array(data: Any) -> bool:
    while isinstance(data, (list, tuple, dict)) and data:
        data = next(iter(data.values())) if isinstance(data, dict) else data[0]
    return hasattr(type(data), "shape")


def _count(value: Any) -> int:
    is_whole = type(value) is int or type(value).__name__ in ("int32", "int64")
    return max(int(value), 0) if is_whole else 0


def _callers(frame: Any) -> List[Any]:
    """The nearest in the project. None for a call that a watched call makes with what it was given."""
    own: List[Any] = []
    library: List[Any] = []
    while frame and len(own) < _MOST_FRAMES:
        file = frame.f_code.co_filename
        if frame.f_globals is globals() and not own:
            return []
        if is_project(file) and not file.startswith("<string"):
            own.append(frame)
        elif not str(frame.f_globals.get("__name__")).startswith(_PLUMBING):
            library.append(frame)
        frame = frame.f_back
    # An installed tool has only its console script outside the libraries.
    installed = not own or (len(own) == 1 and not own[0].f_code.co_filename.endswith(".py"))
    return library[:_MOST_FRAMES] if installed and library else own
