"""The three remedies: what the launcher allows of each, and what it is told."""

import atexit
import os
import time
from typing import Any, Optional, Sequence

from .... import handlers, notes
from ....errors import chain
from ....protocol import Applied, Declined, Offer, Orders
from ....witness.progress import progress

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
        self._failed_handlers: Sequence[str] = ()

    @property
    def allowed(self) -> bool:
        return self.ordered or self.in_place

    def read(self, orders: Orders) -> None:
        self.ordered = bool(orders.settings.get(self.name))
        self.in_place = any(name == self.name and value for name, value in orders.in_place)
        self._failed_handlers = orders.failed_handlers

    def offer(self, refusal: str = "") -> None:
        if refusal != self.offered:
            self.offered = refusal
            notes.send(Offer(remedy=self.name, refusal=refusal))

    def decline(self, why: str) -> None:
        if self.ordered and not self.active and why != self.offered:
            notes.send(Declined(remedy=self.name, text=why))
        self.offer(why)

    def leaves_to_job(self, frame: Any, error: BaseException) -> bool:
        """Whether the job must get this error, since it may handle it."""
        level, place = handlers.catcher(frame, error)
        if place in self._failed_handlers:
            return False
        if level == handlers.SURELY:
            self.offer(f"the script handles its own lack of memory ({place})")
            setattr(error, _HANDLER, place)
        # A handler that does not speak of memory had its chance in the attempt that led to this order.
        return level >= (handlers.SURELY if self.ordered else handlers.PERHAPS)

    def see_death(self, error: Optional[BaseException]) -> None:
        """If the job died in the handler that it was left to, the next attempt need not leave it to that."""
        for each in chain(error):
            if hasattr(each, _HANDLER):
                self.offered = ""
                notes.send(Offer(remedy=self.name, failed_handler=getattr(each, _HANDLER)))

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
            notes.send(self._applied)


offload = Remedy("offload", "The transfers")
recompute = Remedy("recompute", "Computing them again")
slices = Remedy("inference_slices", "Checking the slices")
ALL = (offload, recompute, slices)
