"""Takes a batch apart by its examples."""

import sys
from collections import UserDict
from typing import Any, Iterator, Optional, Sequence

torch: Any = sys.modules["torch"]
_PLAIN = (str, bytes, int, float, type(None))


class Refusal(Exception):
    """The batch cannot be cut. The message says why, as the end of a sentence."""


def size(batch: Any, loaded: Optional[int]) -> int:
    """`loaded` is the loader's batch size, where it is known. Raises Refusal."""
    counts = {int(tensor.shape[0]) for tensor in _tensors(batch) if tensor.dim()}
    if not counts:
        raise Refusal("the batch holds no tensor")
    if len(counts) > 1 or (loaded and max(counts) > loaded):
        raise Refusal("the batch's tensors do not all have one row for each example")
    return max(counts)


def _tensors(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        if value.grad_fn is not None or value.layout != torch.strided or value.is_nested:
            raise Refusal("the batch holds a tensor that is sparse, or that the model has computed")
        yield value
    elif isinstance(value, (dict, UserDict, list, tuple)):
        for item in value if isinstance(value, (list, tuple)) else value.values():
            yield from _tensors(item)
    elif not isinstance(value, _PLAIN):
        raise Refusal(f"the batch holds a {type(value).__name__}, which safe-train cannot take apart")


def rows(value: Any, chosen: slice, count: int) -> Any:
    """Some of the `count` examples of a batch that `size` has accepted."""
    if isinstance(value, torch.Tensor):
        # A copy, since a step may write to its input, and views share the count of such writes.
        return value[chosen].clone() if value.dim() else value
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, (dict, UserDict)):
        items = {key: rows(item, chosen, count) for key, item in value.items()}
        return items if hasattr(value, "default_factory") else type(value)(items)
    if type(value) in (list, tuple) and len(value) == count and not list(_tensors(value)):
        return value[chosen]
    parts = [rows(item, chosen, count) for item in value]
    return type(value)(*parts) if hasattr(value, "_fields") else type(value)(parts)


def joined(values: Sequence[Any], sizes: Sequence[int]) -> Any:
    """What the slices returned, as one: rows are put together, and numbers are averaged."""
    last = values[-1]
    if isinstance(last, dict):
        return {key: joined([each.get(key, last[key]) for each in values], sizes) for key in last}
    if isinstance(last, torch.Tensor) and last.dim():
        fits = all(each.shape == (rows, *last.shape[1:]) for each, rows in zip(values, sizes))
        return torch.cat(list(values)) if fits else last
    if isinstance(last, float) or (isinstance(last, torch.Tensor) and last.is_floating_point()):
        return sum(each * rows for each, rows in zip(values, sizes)) / sum(sizes)
    return last
