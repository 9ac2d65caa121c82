"""Reads from a loss's graph what its examples' losses were divided by. It runs nothing."""

import re
from typing import Any, Iterator, NamedTuple, Optional

# In the order in which one term of a loss outranks another.
SUM, DIVISOR, EXAMPLES, LABELS, _ITEMS = range(5)
_MEAN_REDUCTION, _SUM_REDUCTION = 1, 2
_SCALES = ("Mul", "Neg", "Div", "Sum", "Stack", "ToCopy", "Clone", "View", "Squeeze")
_ADDS = ("Add", "Sub", "Rsub")


class Reduction(NamedTuple):
    over: int
    by: float  # 0 if no example counts


def reduction(loss: Any, size: int, items: Optional[float]) -> Reduction:
    """`items` is the whole batch's count, where the trainer has given the model one to divide by."""

    def terms(node: Any, above: Reduction, summed: bool) -> Iterator[Reduction]:
        """`above` is what a sum here would be divided by. `summed` says that one has been passed already."""
        name = re.sub(r"Backward\d*$", "", type(node).__name__)
        inputs = [each for each, _ in getattr(node, "next_functions", ()) if each is not None]
        way = getattr(node, "_saved_reduction", None)
        is_ratio = name == "Div" and len(inputs) > 1
        if way == _MEAN_REDUCTION and name.startswith("NllLoss"):
            yield Reduction(LABELS, float(node._saved_total_weight))
        elif way == _MEAN_REDUCTION or (
            name == "Mean" and (not summed or 0 in getattr(node, "_saved_dim", [0]))
        ):
            yield Reduction(EXAMPLES, size)
        elif (name in _SCALES and not is_ratio) or (name in _ADDS and not summed):
            divisor = _divisor(node) if name == "Div" else None
            if divisor is not None and above.over != _ITEMS:
                above = Reduction(_ITEMS, 1) if divisor == items else Reduction(DIVISOR, above.by * divisor)
            for each in inputs:
                yield from terms(each, above, summed or name == "Sum")
        elif summed or way == _SUM_REDUCTION or items:
            yield above
        else:
            yield Reduction(EXAMPLES, size)  # a compiled function hides its graph

    if loss is None:
        return Reduction(SUM, 0)
    found = max(terms(loss.grad_fn, Reduction(SUM, 1), summed=False))
    # A step that finds nothing to learn from may return a sum times zero.
    return Reduction(SUM, float(loss.any())) if found.over in (SUM, _ITEMS) else found


def _divisor(node: Any) -> Optional[float]:
    other = node._saved_other
    return abs(float(other)) if not hasattr(other, "numel") or other.numel() == 1 else None
