"""Takes a batch apart by its examples."""

import sys
from collections import UserDict
from typing import Any, Iterator, List, Optional, Sequence, Tuple

torch: Any = sys.modules["torch"]
_PLAIN = (str, bytes, int, float, type(None))


class Refusal(Exception):
    """The remedy cannot apply. The message says why, as the end of a sentence."""


def size(batch: Any, loaded: Optional[int]) -> int:
    """`loaded` is the loader's batch size, where it is known. Raises Refusal."""
    shapes = [tensor.shape for _, tensor in tensors(batch) if tensor.dim()]
    if not shapes:
        rows(batch, slice(0, 1), 1)  # it names what it cannot take apart
        raise Refusal("the batch holds no tensor")
    count = int(shapes[0][0])
    if any(shape[0] != count for shape in shapes) or (loaded and count > loaded):
        raise Refusal("the batch's tensors do not all have one row for each example")
    rows(batch, slice(0, 1), count)
    return count


def tensors(value: Any, path: Tuple[Any, ...] = ()) -> Iterator[Tuple[Tuple[Any, ...], Any]]:
    """Each with the keys that lead to it."""
    if isinstance(value, torch.Tensor):
        yield path, value
    elif isinstance(value, (dict, UserDict, list, tuple)):
        for key, item in enumerate(value) if isinstance(value, (list, tuple)) else value.items():
            yield from tensors(item, (*path, key))


def rows(value: Any, chosen: Any, count: int) -> Any:
    """The examples that a slice or a list of indices names, out of `count`. Raises Refusal."""
    if isinstance(value, torch.Tensor):
        if value.grad_fn is not None or value.layout != torch.strided:
            raise Refusal("the batch holds a tensor that is sparse, or that the model has computed")
        # A copy, since a step may write to its input, and views share the count of such writes.
        return value[chosen].clone() if value.dim() else value
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, (dict, UserDict)):
        items = {key: rows(item, chosen, count) for key, item in value.items()}
        return items if hasattr(value, "default_factory") else type(value)(items)
    if type(value) in (list, tuple) and len(value) == count and not any(tensors(value)):
        return value[chosen] if isinstance(chosen, slice) else type(value)(value[at] for at in chosen)
    if isinstance(value, (list, tuple)):
        parts = [rows(item, chosen, count) for item in value]
        return type(value)(*parts) if hasattr(value, "_fields") else type(value)(parts)
    raise Refusal(f"the batch holds a {type(value).__name__}, which safe-train cannot take apart")


def spans(count: int, slices: int) -> List[slice]:
    edges = [-(-count * at // slices) for at in range(slices + 1)]
    return [slice(start, end) for start, end in zip(edges, edges[1:]) if end > start]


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
