"""How much each slice's loss counts, so that the slices' gradients add up to the batch's.

A mean over labels is divided by a count that only the last slice completes. So the slices before it are
weighted by an estimate, and their gradients are corrected before the last slice's backward pass.
"""

import math
import sys
from typing import Any, List, Optional, Sequence, Tuple

from .losses import DIVISOR, LABELS, SUM, Reduction, reduction

torch: Any = sys.modules["torch"]


class Divisors:
    """Learns whether a script divides its sum by a count, such as `mask.sum()`, or by a constant."""

    def __init__(self) -> None:
        self._counts: Optional[bool] = None

    def are_counts(self, seen: Sequence[Tuple[float, int]]) -> bool:
        """Each is a slice's divisor and size."""
        divisors, sizes = zip(*seen)
        if len(set(divisors)) > 1:
            self._counts = True
        elif len(set(sizes)) > 1 and self._counts is None:
            self._counts = False
        return divisors[0] != sum(sizes) if self._counts is None else self._counts


class Shares:
    """For one batch. `items` is as for `reduction`."""

    def __init__(self, model: Any, sizes: Sequence[int], divisors: Divisors, items: Any) -> None:
        self._model, self.sizes, self._divisors = model, sizes, divisors
        self._items = None if items is None else float(items)
        self._over: Optional[int] = None  # as the first slice that counts has it
        self._counts: List[float] = []
        self._estimate = self._total = 1.0
        self._earlier: List[
            Tuple[Any, Any]
        ] = []  # the gradients of batches that are accumulated with this one

    def weighted(self, loss: Any) -> Any:
        """Takes each slice's loss in turn, or None, and gives what to run the backward pass on."""
        size = self.sizes[len(self._counts)]
        found = reduction(loss, size, self._items)
        if found.by and self._over is None:
            self._begin(found, size)
        is_alike = not found.by or found.over == self._over
        self._counts.append(found.by if is_alike else self._estimate * size / sum(self.sizes))
        if len(self._counts) == len(self.sizes) and self._over in (LABELS, DIVISOR):
            self._correct()
        if found.by:
            return loss * (self._counts[-1] / self._total)
        # A mean of nothing is NaN. Other ranks still wait for this one's gradients.
        zeros = (each.sum() * 0 for each in self._with_gradients())
        return None if loss is None else sum(zeros, loss.new_zeros(loss.shape, requires_grad=True))

    def of_losses(self, losses: Sequence[Any]) -> Any:
        """The batch's loss, from the slices' own."""
        return sum(loss * (count / self._total) for loss, count in zip(losses, self._counts) if count)

    def of_weighted(self, losses: Sequence[Any]) -> Any:
        """The batch's loss, from those that `weighted` gave."""
        return sum(losses[:-1]) * (self._estimate / self._total) + losses[-1]

    def _begin(self, found: Reduction, size: int) -> None:
        self._over = found.over
        self._estimate = self._total = found.by * (1 if found.over == SUM else sum(self.sizes) / size)
        if found.over in (LABELS, DIVISOR):
            for weight in self._with_gradients():
                self._earlier.append((weight, weight.grad.to("cpu", copy=True)))
                weight.grad.zero_()

    def _correct(self) -> None:
        seen = [(count, size) for count, size in zip(self._counts, self.sizes) if count]
        is_mean = self._over == LABELS or self._divisors.are_counts(seen)
        self._total = sum(self._counts) if is_mean else seen[0][0]
        if not math.isclose(self._estimate, self._total):
            for weight in self._with_gradients():
                weight.grad.mul_(self._estimate / self._total)
        for weight, earlier in self._earlier:
            weight.grad.add_(earlier.to(weight.device))

    def _with_gradients(self) -> List[Any]:
        return [each for each in self._model.parameters() if each.grad is not None]
