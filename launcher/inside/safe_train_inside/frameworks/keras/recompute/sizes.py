"""How large a tensor is, as far as that can be known before it has a value."""

from typing import Any, Sequence

SHAPE_ONLY = ("Shape", "ShapeN", "Size", "Rank")  # these read nothing of a tensor's values
_UNKNOWN_LENGTH = 64


def size_of(tensor: Any) -> int:
    if tensor.shape.ndims is None:
        return 0
    size: int = tensor.dtype.size or 1
    for length in tensor.shape.as_list():
        size *= _UNKNOWN_LENGTH if length is None else length
    return size


def small_limit(saved: Sequence[int]) -> int:
    """What is no larger is always kept, as a batch's statistics are. Together they make 2% at most."""
    return sum(saved) // (50 * len(saved) or 1)
