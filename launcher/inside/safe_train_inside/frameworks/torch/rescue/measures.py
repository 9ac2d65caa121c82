"""What the steps of a rescued training show. It only decides."""

import statistics
from typing import List, Optional

_TIMED = 15  # steps of each remedy
_LEAKING = 8  # steps in a row
_LEAST_LEAK = 1e-3  # of the card, in each of them


class Timing:
    """A step's time under one remedy, for each byte that it saved, since batches differ."""

    def __init__(self) -> None:
        self._costs: List[float] = []
        self._clock: Optional[float] = None

    def add(self, clock: float, saved: int) -> Optional[float]:
        """The usual cost, once enough steps have been timed."""
        if self._clock is not None:
            self._costs.append((clock - self._clock) / max(saved, 1))
        self._clock = clock
        return statistics.median(self._costs) if len(self._costs) >= _TIMED else None


class Growth:
    def __init__(self, card: int) -> None:
        self._least = max(1, card * _LEAST_LEAK)
        self._held: List[int] = []

    def leak(self, held: int) -> int:
        """The bytes that are lost in each step, if the memory held between steps keeps growing. Else 0."""
        is_growing = self._held and held - self._held[-1] >= self._least
        self._held = [*self._held[-_LEAKING:], held] if is_growing else [held]
        return (held - self._held[0]) // _LEAKING if len(self._held) > _LEAKING else 0
