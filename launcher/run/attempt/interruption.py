"""Remembers whether the run has been told to stop."""

import time

from launcher.system import Signals
from launcher.system.events import Interrupted, Meaning, Received


class Interruption:
    def __init__(self, signals: Signals, stop_grace: float) -> None:
        self.signals = signals
        self.number: int | None = None  # the signal after which no attempt may start
        self.stop_by: float | None = None  # when a terminated job is killed
        self.messages: list[int] = []  # the signals that only the job interprets
        self._grace = stop_grace
        self._hangup: tuple[int, float] | None = None

    @property
    def overdue(self) -> bool:
        return self.stop_by is not None and time.monotonic() >= self.stop_by

    def time_left(self) -> float:
        """Seconds until a scheduler ends the run."""
        return float("inf")

    def hurry(self) -> None:
        """Nothing more is waited for."""
        self.stop_by = time.monotonic()

    def listen(self, seconds: float) -> list[Received]:
        """Waits for signals, or until woken."""
        received = self.signals.wait(seconds)
        for each in received:
            if each.meaning in (Meaning.INTERRUPT, Meaning.TERMINATE):
                self.number = self.number or each.number
            if each.meaning is Meaning.TERMINATE:
                self.stop_by = self.stop_by or time.monotonic() + self._grace
            elif each.meaning is Meaning.HANGUP:
                self._hangup = each.number, time.monotonic()
            elif each.meaning is Meaning.MESSAGE:
                self.messages.append(each.number)
        return received

    def settle(self, job_failed: bool) -> None:
        """Called as an attempt ends. A hangup counts only if the job did not survive it."""
        self.listen(0)
        if self._hangup and job_failed and time.monotonic() - self._hangup[1] <= max(self._grace, 5):
            self.number = self.number or self._hangup[0]
        self._hangup = None

    def sleep(self, seconds: float) -> None:
        """For the time between attempts. It may return early, and raises Interrupted."""
        self.listen(seconds)
        self.settle(job_failed=True)
        if self.number:
            raise Interrupted(self.number)
