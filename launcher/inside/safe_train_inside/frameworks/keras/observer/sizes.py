"""The examples in a batch, found without drawing one: that would change the order of the data."""

import functools
from typing import Any, Dict, Optional

from ....imports import after_import
from ....observer.progress import progress, training
from ....patching import patch
from ...tensorflow.observer import stage
from ..library import Keras
from . import fits

_KERAS_DEFAULT = 32
# Stages of a tf.data pipeline whose elements are not those of the stage before.
_REGROUPING = ("Unbatch", "FlatMap", "Interleave", "Window", "Rebatch", "Scan")


def of_call(arguments: Dict[str, Any]) -> Optional[int]:
    source = arguments.get("x")
    if hasattr(source, "_inputs"):
        return _of_dataset(source)
    if type(source).__name__ == "DataLoader":
        return getattr(source, "batch_size", None)
    rows = stage.rows(source)
    if rows is None:
        return None
    if arguments.get("validation_data") is None:
        rows = int(rows * (1 - (arguments.get("validation_split") or 0)))
    steps = arguments.get("steps_per_epoch") or arguments.get("steps")
    return min(rows, int(arguments.get("batch_size") or (-(-rows // steps) if steps else _KERAS_DEFAULT)))


def _of_dataset(dataset: Any) -> Optional[int]:
    fixed = stage.rows(getattr(dataset, "element_spec", None))
    while not fixed and not any(word in type(dataset).__name__ for word in _REGROUPING):
        if hasattr(dataset, "_batch_size"):
            size = dataset._batch_size
            return int(size) if hasattr(size, "numpy") or isinstance(size, int) else None
        earlier = [dataset._dataset] if type(dataset).__name__ == "DatasetV1Adapter" else dataset._inputs()
        if not earlier:
            break
        dataset = earlier[0]
    return fixed


def watch_generators(keras: Keras) -> None:
    """Keras itself looks at a generator's first batch."""
    after_import(f"{keras.package}.engine.data_adapter", _watch_peeks)
    after_import(f"{keras.package}.trainers.data_adapters.data_adapter_utils", _watch_specs)


def _watch_peeks(module: Any) -> None:
    def peek(plain: Any, source: Any) -> Any:
        found = plain(source)
        _saw(found[0])
        return found

    for name in ("GeneratorDataAdapter", "KerasSequenceAdapter"):
        adapter = getattr(module, name, None)
        if hasattr(adapter, "_peek_and_restore"):
            patch(
                adapter, "_peek_and_restore", lambda old: staticmethod(functools.partial(peek, old)), "watch"
            )


def _watch_specs(module: Any) -> None:
    def describe(plain: Any, first_batches: Any, *args: Any, **kwargs: Any) -> Any:
        _saw(first_batches)
        return plain(first_batches, *args, **kwargs)

    if hasattr(module, "get_tensor_spec"):
        patch(module, "get_tensor_spec", lambda old: functools.partial(describe, old), "observer")


def _saw(batch: Any) -> None:
    with stage.watching:
        if progress.phase == "evaluation":
            training.evaluation_batch = stage.rows(batch)
        elif fits.running:
            fits.running[-1].saw_batch(stage.rows(batch))
        if stage.keras_method.open:
            stage.enter(progress.phase, "Keras")
