"""The three remedies: what the launcher allows of each, and what it is told."""

import atexit
import os
import time
from typing import Any, Optional

from .... import events
from ....observer.progress import progress
from ....protocol import Applied, Declined, JobConfig, Offer
from ....rescue import handlers

_HANDLER = "_safe_train_handler"  # marks an error that was left to the job


class Remedy:
    def __init__(self, name: str, work: str) -> None:
        self.name = name
        self.ordered = self.in_place = False
        self.offered: Optional[str] = None  # the refusal, if there is one
        self.active = False
        self.seconds = 0.0  # spent on its work
        self._work = work
        self._doing = ""
        self._applied: Any = None
        self._since = self._due = 0.0
        self._process = 0
        self._job_config = JobConfig()

    @property
    def allowed(self) -> bool:
        return self.ordered or self.in_place

    def read(self, job_config: JobConfig) -> None:
        self.ordered = bool(job_config.settings.get(self.name))
        self.in_place = any(name == self.name and value for name, value in job_config.in_place)
        self._job_config = job_config

    def offer(self, refusal: str = "") -> None:
        if refusal != self.offered:
            self.offered = refusal
            events.send(Offer(remedy=self.name, refusal=refusal))

    def decline(self, why: str) -> None:
        if self.ordered and not self.active and why != self.offered:
            events.send(Declined(remedy=self.name, text=why))
        self.offer(why)

    def leaves_to_job(self, frame: Any, error: BaseException) -> bool:
        """Whether the job must get this error, since it may handle it."""
        handler = handlers.find_handler(frame, type(error))
        if handlers.must_get_error(self._job_config, handler):
            self.offer(f"the script handles its own lack of memory ({handler and handler.place})")
            return True
        return False

    def see_death(self, error: Optional[BaseException]) -> None:
        pass

    def apply(self, doing: str, phase: str = "training", batch: Optional[int] = None) -> None:
        """`doing` is a sentence for the summary."""
        if not self.active:
            self.active = True
            self._since, self._process = time.monotonic() - self.seconds, os.getpid()
            self._applied = Applied(
                remedy=self.name, in_place=not self.ordered, phase=phase, step=progress.steps, batch=batch
            )
            atexit.register(self._report)
        if doing != self._doing:
            self._doing = doing
            self._report()

    def tick(self) -> None:
        """Brings the cost up to date, ever more rarely. A process that is killed runs no `atexit`."""
        if self.active and time.monotonic() >= self._due:
            self._report()

    def _report(self) -> None:
        if os.getpid() == self._process:
            passed = time.monotonic() - self._since
            self._due = self._since + max(10, 2 * passed)
            cost = f" {self._work} took {self.seconds:.1f} s of {passed:.1f} s." if self.seconds else ""
            self._applied.say = self._doing + cost
            events.send(self._applied)


offload = Remedy("offload", "The transfers")
recompute = Remedy("recompute", "Computing them again")
slices = Remedy("inference_slices", "Checking the slices")
ALL = (offload, recompute, slices)
