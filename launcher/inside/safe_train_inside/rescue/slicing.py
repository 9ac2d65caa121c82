"""What it takes to compute a batch in slices, whatever the framework.

1. The slices of a batch differ in size by one example at most, and each counts by its share of the examples.
2. Slices are `exact` only where the step's structure proves, for every batch, that they give the same sums.
3. Batch statistics over a slice are another experiment, and need two examples in each slice.
"""

from typing import Any, List, NamedTuple, Optional

from ..protocol import Applied, Declined, Offer, keeps

NAME = "micro_batches"
_SMALL_SLICE = 4


def spans(rows: int, slices: int) -> List[range]:
    """The larger ones first. None is empty."""
    count = max(min(slices, rows), 1)
    small, larger = divmod(rows, count)
    edges = [at * small + min(at, larger) for at in range(count + 1)]
    return [range(start, end) for start, end in zip(edges, edges[1:]) if end > start]


def share(span: range, rows: int) -> float:
    return len(span) / rows


def more(slices: int, most: int, value: Any, leap: bool) -> int:
    """The count after `slices`, for a ladder's value. 0 if there is none.

    Each count that fails costs seconds. So with `leap` it grows fourfold, until the slices are small.
    """
    if value is True or value == "double":
        value = slices * (4 if leap and most >= slices * 4 * _SMALL_SLICE else 2)
    count: int = min(value, most)
    return count if count > slices else 0


class Label(NamedTuple):
    """What slices of one kind of step mean for the experiment."""

    fidelity: str
    why: str = ""  # it is not exact, as the end of a sentence
    fewest_rows: int = 1  # in a slice

    def most(self, rows: int) -> int:
        return max(rows // self.fewest_rows, 1)

    def refusal(self, least: str) -> str:
        """`least` is the fidelity that must be kept."""
        return "" if keeps(self.fidelity, least) else f"in slices, {self.why}"

    def offer(self, rows: Optional[int]) -> Offer:
        return Offer(remedy=NAME, fidelity=self.fidelity, most=self.most(rows) if rows else None)

    def applied(self, rows: int, slices: int) -> Applied:
        say = f"Each batch of {rows} was computed in {slices} slices" + (self.why and f", so {self.why}")
        return Applied(
            remedy=NAME, value=slices, fidelity=self.fidelity, phase="training", batch=rows, say=say + "."
        )


PROVEN = Label("exact")
UNPROVEN = Label("unverified", "a loss or a layer that looks at the whole batch would give other numbers")
BATCH_STATISTICS = Label("changed", "batch normalisation sees fewer examples at a time", 2)


def declined(why: str) -> Declined:
    return Declined(remedy=NAME, text=why, say=f"The batch was computed whole, since {why}.")
