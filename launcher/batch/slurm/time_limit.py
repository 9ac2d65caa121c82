"""Stops a run shortly before Slurm's time limit, if it has something to come back to.

Slurm's own warning signal will not do: it would end a job that has no checkpoint, or no handler for it.
"""

import signal
import time
from collections.abc import Callable
from functools import cached_property

from launcher.run.attempt.interruption import Interruption
from launcher.system import Signals
from launcher.system.events import Meaning, Received
from launcher.system.slurm import job_state

_TIME_TO_REQUEUE = 30
_ASK_EVERY = 1800  # the limit may be changed
_LOOK_EVERY = 10
# Slurm signals the processes of a job one after another, and the launcher may be the last.
_SENDER_TIME = 0.2


class SlurmInterruption(Interruption):
    """Without `should_stop`, the time limit is left to Slurm."""

    def __init__(
        self, signals: Signals, stop_grace: float, job: str, should_stop: Callable[[], bool] | None
    ) -> None:
        super().__init__(signals, stop_grace)
        self._job, self._should_stop = job, should_stop
        self._started = self._look_at = time.monotonic()
        self._warned_at: float | None = None

    def listen(self, seconds: float) -> list[Received]:
        received = super().listen(seconds)
        if any(each.meaning is Meaning.MESSAGE for each in received):
            self._warned_at = time.monotonic()
        if self._should_stop and not self.number and self._limit_is_near() and self._should_stop():
            self.number, self.stop_by = signal.SIGTERM, time.monotonic() + self._grace
            received.append(Received(signal.SIGTERM, Meaning.TERMINATE))
        return received

    def settle(self, job_failed: bool) -> None:
        """A job that ends at a warning signal has been stopped. It has not failed."""
        if job_failed and not self.number:
            time.sleep(_SENDER_TIME)
        super().settle(job_failed)
        warned_at, self._warned_at = self._warned_at, None
        if job_failed and warned_at and time.monotonic() - warned_at <= max(self._grace, 5):
            self.number = self.number or self.messages[-1]

    def time_left(self) -> float:
        return self._limit - time.monotonic()

    @cached_property
    def _limit(self) -> float:
        """Slurm is asked once, though a slow rescue is judged at every tick."""
        state = job_state(self._job)
        left = state.seconds_left if state else None
        return float("inf") if left is None else time.monotonic() + left

    def _limit_is_near(self) -> bool:
        now = time.monotonic()
        if now < self._look_at:
            return False
        state = job_state(self._job)
        if state is None or state.seconds_left is None:
            self._look_at = time.monotonic() + (_ASK_EVERY if state else 6 * _LOOK_EVERY)
            return False
        lead = min(self._grace + _TIME_TO_REQUEUE, (now - self._started + state.seconds_left) / 2)
        spare = state.seconds_left - lead
        self._look_at = time.monotonic() + (min(spare + 1, _ASK_EVERY) if spare > 0 else _LOOK_EVERY)
        return spare <= 0
