"""Takes some examples out of a call's arguments, and joins the results of several such calls."""

from typing import Any, Dict, List, Optional, Sequence, Tuple

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from .tensors import is_plain

_CONSTANTS = (type(None), bool, int, float, str, torch.dtype, torch.device)


class Refused(Exception):
    """Why a call cannot be run in slices, as the end of a sentence."""


def _leaves(value: Any, role: str) -> Tuple[List[Any], Any]:
    leaves, form = tree_flatten(value)
    for each in leaves:
        if not (is_plain(each) if isinstance(each, torch.Tensor) else isinstance(each, _CONSTANTS)):
            raise Refused(f"the model {role} a `{type(each).__name__}`, which cannot be cut into examples")
    return leaves, form


class Arguments:
    """On the guess that the examples lie along `axis` of the first tensor."""

    def __init__(self, args: Any, kwargs: Any, axis: int) -> None:
        self._leaves, self._form = _leaves((args, kwargs), "takes")
        shapes = {at: each.shape for at, each in enumerate(self._leaves) if isinstance(each, torch.Tensor)}
        self.count: int = next((shape[axis] for shape in shapes.values() if len(shape) > axis), 0)
        if self.count < 3:
            raise Refused("the batch has fewer than three examples")
        self._axes: Dict[int, int] = {}
        for at, shape in shapes.items():
            fitting = [each for each in (axis, 1 - axis) if shape[each : each + 1] == (self.count,)]
            is_index = self._leaves[at].dtype in (torch.int32, torch.int64)
            if fitting:
                self._axes[at] = fitting[0]
            elif is_index and shape[:1] not in ((), (1,)):  # on a card, an index out of range is fatal
                raise Refused("an argument may hold indices into the batch, as a graph's edges do")

    def of(self, rows: Sequence[int]) -> Any:
        """They are copies, so a model that writes to its input harms nothing."""
        leaves = list(self._leaves)
        for at, axis in self._axes.items():
            whole = leaves[at]
            picked = whole.index_select(axis, torch.tensor(rows, device=whole.device))
            leaves[at] = picked if whole.is_contiguous() else _like(whole, picked.shape).copy_(picked)
        return tree_unflatten(leaves, self._form)


class Result:
    """Of a call on some rows."""

    def __init__(self, value: Any, rows: Sequence[int]) -> None:
        self.leaves, self.form = _leaves(value, "returns")
        self.rows = rows


def axes_of(one: Result, other: Result) -> List[Optional[int]]:
    """Where each output has its examples, seen from two calls with different numbers of them."""
    if one.form != other.form:
        raise Refused("the form of the model's output depends on the batch")
    axes: List[Optional[int]] = []
    for a, b in zip(one.leaves, other.leaves):
        shapes = [tuple(getattr(each, "shape", ())) for each in (a, b)]
        moving = [axis for axis, pair in enumerate(zip(*shapes)) if pair[0] != pair[1]]
        sizes = [(shapes[0][axis], shapes[1][axis]) for axis in moving]
        if len(shapes[0]) != len(shapes[1]) or sizes not in ([], [(len(one.rows), len(other.rows))]):
            raise Refused("an output of the model does not have one row for each example")
        axes.append(moving[0] if moving else None)
    return axes


class Joined:
    """The result for `count` rows, filled a part at a time."""

    def __init__(self, model: Result, axes: List[Optional[int]], count: int) -> None:
        self._form, self._axes = model.form, axes
        self._leaves = [
            each if axis is None else _like(each, (*each.shape[:axis], count, *each.shape[axis + 1 :]))
            for each, axis in zip(model.leaves, axes)
        ]

    def put(self, part: Result) -> None:
        """Its rows follow one another."""
        for whole, piece, axis in self._beside(part):
            whole.narrow(axis, part.rows[0], len(part.rows)).copy_(piece)

    def agrees(self, part: Result, tolerance: float) -> bool:
        return all(
            close(whole.select(axis, row), piece.select(axis, at), tolerance)
            for whole, piece, axis in self._beside(part)
            for at, row in enumerate(part.rows)
        )

    def value(self) -> Any:
        return tree_unflatten(self._leaves, self._form)

    def _beside(self, part: Result) -> List[Tuple[Any, Any, int]]:
        if part.form != self._form:
            raise Refused("the form of the model's output depends on the batch")
        found = []
        for whole, piece, axis in zip(self._leaves, part.leaves, self._axes):
            if axis is None:
                if not close(whole, piece, 0):
                    raise Refused("an output of the model, such as a loss, sums up the whole batch")
            elif piece.shape != whole.narrow(axis, 0, len(part.rows)).shape:
                raise Refused("the shape of the model's output depends on the examples")
            else:
                found.append((whole, piece, axis))
        return found


def close(a: Any, b: Any, tolerance: float) -> bool:
    """To within that share of the largest number."""
    if not (isinstance(a, torch.Tensor) and isinstance(b, torch.Tensor)):
        return type(a) is type(b) and a == b
    if a.shape != b.shape or not a.is_floating_point() or not a.numel():
        return bool(torch.equal(a, b))
    margin = tolerance and tolerance * float(a.nan_to_num(0, 0, 0).abs_().max())
    return bool(torch.allclose(a, b, rtol=0, atol=margin, equal_nan=True))


def _like(tensor: Any, shape: Sequence[int]) -> Any:
    """Empty, with its axes in the same order in memory."""
    order = sorted(range(tensor.dim()), key=lambda axis: -tensor.stride(axis))
    if tensor.is_contiguous() or 0 in tensor.stride():
        order.sort()
    return torch.empty_permuted(shape, order, dtype=tensor.dtype, device=tensor.device)
