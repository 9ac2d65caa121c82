"""When a backup that nobody asked for is worth its time."""

import functools
import operator
import time
from typing import Any, List, Optional

# The least time between two backups, once a fit is long. A shorter fit waits a tenth of its time so far.
PAUSE = 60.0
_SHARE = 0.005  # of the time since the backup before
_NEGLIGIBLE = 0.05  # seconds, in the life of a process
_LEAST_COST, _COST_A_VARIABLE, _BYTES_A_SECOND = 0.005, 0.0002, 200e6


class _Process:
    spare = _NEGLIGIBLE


def size_of(variables: List[Any]) -> int:
    """In bytes, as float32."""
    return sum(functools.reduce(operator.mul, map(int, variable.shape), 4) for variable in variables)


class Schedule:
    """For one fit. If a resume would not be `exact`, a minute's work is better done again."""

    def __init__(self, exact: bool) -> None:
        self._began = self._last = time.monotonic()
        self._exact = exact
        self._cost: Optional[float] = None
        self._written = False

    def may_be_due(self) -> bool:
        """It is asked after every epoch, so it is cheap."""
        now = time.monotonic()
        pause = min(PAUSE, (now - self._began) / 10) if self._exact else PAUSE
        return now - self._last >= max(pause, (self._cost or _LEAST_COST) / _SHARE)

    def is_due(self, variables: List[Any]) -> bool:
        self._estimate(variables)
        return self.may_be_due()

    def is_due_at_end(self, variables: List[Any], short_too: bool) -> bool:
        """A fit that has paid for one backup can pay for a second, which is why the share is half of 1%."""
        if self._written or self.is_due(variables):
            return True
        cost = self._estimate(variables) - _SHARE * (time.monotonic() - self._last)
        if not short_too or cost > _Process.spare:
            return False
        _Process.spare -= max(cost, 0)
        return True

    def wrote(self, started: float) -> None:
        self._last, self._written = time.monotonic(), True
        self._cost = self._last - started

    def _estimate(self, variables: List[Any]) -> float:
        if self._cost is None:
            self._cost = (
                _LEAST_COST + _COST_A_VARIABLE * len(variables) + size_of(variables) / _BYTES_A_SECOND
            )
        return self._cost
