"""Chooses between offloading and recomputing by the time that steps take. It only decides."""

from typing import List, Optional

_SAMPLE = 5  # steps
_SETTLING = 2  # the first steps of recomputing also check it
_OFTEN = 4  # of the sample, that needed offloading


class Pace:
    def __init__(self) -> None:
        self.recomputing = False
        self.ratio: Optional[float] = None  # a step's time with recomputing, over that with offloading
        self._costs: List[float] = []
        self._shortages: List[bool] = []
        self._offloading = 0.0

    def step(self, cost: float, was_short: bool) -> None:
        """`cost` is the step's time for each number of its input."""
        if self.ratio is not None:
            return
        if self.recomputing:
            self._costs.append(cost)
            if len(self._costs) == _SETTLING + _SAMPLE:
                self.ratio = _median(self._costs[_SETTLING:]) / self._offloading
                self.recomputing = self.ratio < 1
            return
        self._costs = [*self._costs, cost][-_SAMPLE:]
        self._shortages = [*self._shortages, was_short][-_SAMPLE:]
        if len(self._costs) == _SAMPLE and sum(self._shortages) >= _OFTEN:
            self._offloading, self._costs, self.recomputing = _median(self._costs), [], True


def _median(values: List[float]) -> float:
    return sorted(values)[len(values) // 2]
