"""A batch's tensors, and what can be known of their sizes before the step runs."""

import contextlib
import functools
import sys
import threading
from typing import Any, Dict, Iterator, List, Optional, Sequence, Tuple

from ....patching import patch
from ..library import Keras, named_arguments, tf
from .refusals import NO_COMMON_AXIS, Declined

_KERAS_DEFAULT = 32


class _Hints(threading.local):
    """A traced step often has no sizes, though the call that led to it had."""

    size: Optional[int] = None
    shapes: Sequence[Tuple[int, ...]] = ()  # of a generator's first batch


_HINTS = _Hints()


class Batch:
    """Raises Declined unless its tensors can be cut along their first axis."""

    def __init__(self, data: Any) -> None:
        self._data = data
        self.tensors = [_tensor(leaf) for leaf in tf.nest.flatten(data) if leaf is not None]
        groups = data if isinstance(data, (tuple, list)) else [data]
        # Inputs come first among the tensors, then targets, then sample weights.
        self.first_target, self.first_weight = (
            sum(leaf is not None for leaf in tf.nest.flatten(groups[:end])) for end in (1, 2)
        )
        sizes = {tensor.shape[0] for tensor in self.tensors}
        self.seen_shapes = _HINTS.shapes
        seen = {shape[0] for shape in self.seen_shapes if shape}
        if not sizes or len(sizes - {None}) > 1 or len(seen) > 1:
            raise Declined(NO_COMMON_AXIS)
        self.static_size: Optional[int] = None if None in sizes else sizes.pop()
        self.known_size: Optional[int] = self.static_size or max(seen, default=_HINTS.size)
        if self.static_size == 0:
            raise Declined("a batch is empty")

    def holding(self, tensors: Sequence[Any]) -> Any:
        """The batch's structure around other tensors."""
        rest = iter(tensors)
        leaves = [None if leaf is None else next(rest) for leaf in tf.nest.flatten(self._data)]
        return tf.nest.pack_sequence_as(self._data, leaves)

    def specs(self, size: Optional[int]) -> List[Any]:
        return [tf.TensorSpec([size, *tensor.shape[1:]], tensor.dtype) for tensor in self.tensors]


def _tensor(leaf: Any) -> Any:
    if isinstance(leaf, (tf.RaggedTensor, tf.SparseTensor)):
        raise Declined("its inputs are ragged or sparse")
    tensor = tf.convert_to_tensor(leaf)
    if tensor.shape.rank is None:
        raise Declined("the shape of an input is unknown")
    if tensor.shape.rank == 0:
        raise Declined(NO_COMMON_AXIS)
    return tensor


@contextlib.contextmanager
def announced(method: Any, model: Any, args: Any, kwargs: Dict[str, Any]) -> Iterator[None]:
    """Remembers the batch size of a call to `fit` or the like while it lasts."""
    before = (_HINTS.size, _HINTS.shapes)
    _HINTS.size, _HINTS.shapes = None, ()
    with contextlib.suppress(Exception):
        _HINTS.size = _size_in_call(method.__name__, named_arguments(method, model, args, kwargs))
    try:
        yield
    finally:
        _HINTS.size, _HINTS.shapes = before


def _size_in_call(method: str, arguments: Dict[str, Any]) -> Optional[int]:
    source = arguments["x"]
    if isinstance(source, tf.data.Dataset):
        # Iterating it would change the order in which it is shuffled.
        while not hasattr(source, "_batch_size"):
            source = source._inputs()[0]
        return int(source._batch_size)
    first = tf.nest.flatten(source)[0]
    if not hasattr(first, "shape"):
        return int(source.batch_size)
    rows = int(first.shape[0])
    return rows if method.endswith("_on_batch") else min(rows, arguments.get("batch_size") or _KERAS_DEFAULT)


def watch_generators(keras: Keras) -> None:
    """Keras looks at a generator's first batch, and then forgets its shapes."""
    adapters = sys.modules.get(f"{keras.package}.engine.data_adapter")
    for name in ("GeneratorDataAdapter", "KerasSequenceAdapter"):
        adapter = getattr(adapters, name, None)
        if adapter and hasattr(adapter, "_peek_and_restore"):
            patch(
                adapter,
                "_peek_and_restore",
                lambda old: staticmethod(functools.partial(_peek, old)),
                "slicing",
            )
    helpers: Any = sys.modules.get(f"{keras.package}.trainers.data_adapters.data_adapter_utils")
    if hasattr(helpers, "get_tensor_spec"):
        patch(helpers, "get_tensor_spec", lambda old: functools.partial(_describe, old), "slicing")


def _peek(peek: Any, source: Any) -> Any:
    first, restored = peek(source)
    _remember(first)
    return first, restored


def _describe(describe: Any, first_batches: Any, *args: Any, **kwargs: Any) -> Any:
    for first in first_batches[:1]:
        _remember(first)
    return describe(first_batches, *args, **kwargs)


def _remember(first: Any) -> None:
    with contextlib.suppress(Exception):
        _HINTS.shapes = [tuple(leaf.shape) for leaf in tf.nest.flatten(first) if leaf is not None]
