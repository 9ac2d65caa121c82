"""What the hooks tell the watchdog about a job that has gone quiet."""

from collections.abc import Callable
from typing import Literal

from launcher.diagnosis.deaths import cause_of
from launcher.diagnosis.findings import Hit
from launcher.diagnosis.processes import Processes, swallowed
from launcher.diagnosis.progress_lines import is_native_log
from launcher.diagnosis.scanner import Scanner
from launcher.diagnosis.verdict import Circumstances
from launcher.inside.safe_train_inside.protocol import Died, Raised
from launcher.model.failure import Kind
from launcher.model.run import Attempt
from launcher.run.attempt.events import EventReader


class Inside:
    def __init__(self, attempt: Attempt, events: EventReader, scanner: Callable[[], Scanner]) -> None:
        self._attempt, self._events, self._scanner = attempt, events, scanner
        self._work = 0
        self._judged: set[int] = set()
        self._rank_died = False
        self._refusal: Hit | None = None

    def worked(self) -> bool:
        """Whether it has made steps or written files since the last call."""
        before, self._work = self._work, self._events.work
        self._rank_died &= self._work == before
        return self._work > before

    def alarm(self, suspicion: Hit | None, spoke_at: float) -> Literal["failed", "caught", None]:
        """Why the job may be stuck. `suspicion` is what its output shows, which last grew at `spoke_at`."""
        for death in self._attempt.events(Died):
            if death.rank is not None and death.process not in self._judged:
                self._judged.add(death.process)
                self._rank_died |= cause_of(death, self._scanner(), Circumstances(1)).kind.retryable
        errors = swallowed(self._attempt)
        if suspicion is None and not any(error.time > spoke_at for error in errors):
            return "failed" if self._rank_died else None
        # Another thread or rank, or cuDNN in its own words, can leave a process waiting for ever.
        is_stuck = suspicion and (
            suspicion.aside
            or suspicion.rank
            or (is_native_log(suspicion.line) and suspicion.signature.kind is not Kind.GPU_OOM and not errors)
        )
        return "caught" if not is_stuck and Processes(self._attempt).is_unhurt() else "failed"

    def was_refused(self, suspicion: Hit | None) -> bool:
        """Whether the allocator has refused since the last call, with no error for the job's Python yet."""
        before, self._refusal = self._refusal, suspicion
        if not suspicion or suspicion == before or suspicion.signature.kind is not Kind.GPU_OOM:
            return False
        return bool(
            self._attempt.watched and is_native_log(suspicion.line) and not self._attempt.events(Raised)
        )

    def recovered(self) -> bool:
        return bool(self._attempt.recoveries) and not self._attempt.events(Died)
