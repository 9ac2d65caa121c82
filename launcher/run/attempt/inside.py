"""What the hooks tell the watchdog about a job that has gone quiet."""

from collections.abc import Callable, Sequence

from launcher.diagnosis.deaths import cause_of, is_unhurt
from launcher.diagnosis.findings import Hit
from launcher.diagnosis.verdict import Circumstances
from launcher.inside.safe_train_inside.protocol import Died
from launcher.model.failure import Kind, Signature
from launcher.model.run import Attempt
from launcher.run.attempt.events import EventReader


class Inside:
    def __init__(
        self, attempt: Attempt, events: EventReader, signatures: Callable[[], Sequence[Signature]]
    ) -> None:
        self._attempt, self._events, self._signatures = attempt, events, signatures
        self._work = 0
        self._judged: set[int] = set()
        self._rank_died = False

    def worked(self) -> bool:
        """Whether it has made steps or written files since the last call."""
        before, self._work = self._work, self._events.work
        self._rank_died &= self._work == before
        return self._work > before

    def alarming(self, suspicion: Hit | None) -> bool:
        """Whether the job may be stuck after a failure. `suspicion` is what its output shows."""
        for death in self._attempt.events(Died):
            if death.rank is not None and death.process not in self._judged:
                self._judged.add(death.process)
                self._rank_died |= cause_of(death, self._signatures(), Circumstances(1)).kind.retryable
        if suspicion is None:
            return self._rank_died
        # cuDNN's errors, and those of another thread or rank, can leave a process waiting for ever.
        may_be_caught = suspicion.signature.kind is Kind.GPU_OOM and not (suspicion.aside or suspicion.rank)
        return not (may_be_caught and is_unhurt(self._attempt))

    def recovered(self) -> bool:
        return bool(self._attempt.recoveries) and not self._attempt.events(Died)
