"""A batch's tensors, and what can be known of their sizes before the step runs."""

from typing import Any, List, Optional, Sequence

from ..library import arrays_in, tf
from .refusals import NO_COMMON_AXIS, Declined


class Batch:
    """Raises Declined unless its tensors can be cut along their first axis.

    A traced batch has no values and often no sizes. `real` is the one that it stands for, if known.
    """

    def __init__(self, data: Any, real: Any = None) -> None:
        self._data = data
        self.tensors = [_tensor(leaf) for leaf in tf.nest.flatten(data) if leaf is not None]
        groups = data if isinstance(data, (tuple, list)) else [data]
        # Inputs come first among the tensors, then targets, then sample weights.
        self.first_target, self.first_weight = (
            sum(leaf is not None for leaf in tf.nest.flatten(groups[:end])) for end in (1, 2)
        )
        sizes = {tensor.shape[0] for tensor in self.tensors}
        self.real = self.tensors if tf.executing_eagerly() else _matching(self.tensors, arrays_in(real))
        seen = {int(each.shape[0]) for each in self.real}
        if not sizes or len(sizes - {None}) > 1 or len(seen) > 1:
            raise Declined(NO_COMMON_AXIS)
        self.static_size: Optional[int] = None if None in sizes else sizes.pop() or None
        self.known_size: Optional[int] = self.static_size or max(seen, default=None)

    @property
    def forms(self) -> Any:
        return tuple((tensor.dtype, tensor.shape.rank) for tensor in self.tensors)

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


def _matching(tensors: Sequence[Any], arrays: List[Any]) -> List[Any]:
    """For each tensor the first array that it could be. Empty unless each has one."""
    found = []
    for tensor in tensors:
        fits = [
            at
            for at, each in enumerate(arrays)
            if tensor.shape[1:].is_compatible_with(each.shape[1:])
            and len(each.shape)
            and tensor.dtype == each.dtype
        ]
        if not fits:
            return []
        found.append(arrays.pop(fits[0]))
    return found
