"""What came of the job's processes and trainings. A death is judged by what followed it. It is pure."""

import os
import re

from launcher.inside.safe_train_inside.protocol import (
    Died,
    Ended,
    Lost,
    Progress,
    Raised,
    Started,
    Trained,
    Wrote,
)
from launcher.model.run import Attempt

# A script that runs something else, or the same again, when a command fails.
_FALLS_BACK = re.compile(
    r"\|\|(?!\s*(true|:|echo|exit|continue)(\W|$))|\bbreak\b|^\s*(until|if !) ", re.MULTILINE
)
_ENDS_ON_PURPOSE = re.compile(r"\b(timeout|kill)\b")
_PROBE = re.compile(r"probe|find|fits|check|try|bench|^$")
_BATCH = re.compile(r"batch|^-+(b|bs)\b")


class Processes:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self._starts = attempt, attempt.events(Started)
        dead = {each.process for each in attempt.events(Died)}
        self.finished = {each.process for each in attempt.events(Ended)} - dead
        self.running = {each.process for each in self._starts} - self.finished - dead
        self._stepped = {each.process for each in attempt.events(Progress) if each.steps}
        self._trained = self._stepped | {each.process for each in attempt.events(Wrote)}  # it saved a model

    def is_a_loss(self, death: Died, of_memory: bool, driver: str) -> bool:
        """False for a probe or a helper, and for a training that the command tried again with success."""
        done = [each for each in self._starts if each.process in self.finished]
        twins = [
            each for each in done if each.program == death.program != "" and each.process != death.parent
        ]
        if death.parent in self.finished & self._trained or death.error == "KeyboardInterrupt":
            return False
        if any(each.time > death.time and _is_second_try(death, each, driver) for each in twins):
            return False
        if twins or not any(self._is_a_training(each) for each in done if each.process != death.parent):
            return True
        is_probe = _PROBE.search(os.path.basename(death.program))
        return not is_probe and (of_memory or self._is_a_training(death))

    def vanished_training(self, driver: str) -> Started | None:
        """One that was killed. A Python parent, `timeout` or `kill` may well have meant that."""
        if not self._attempt.watched or self._attempt.events(Lost) or _ENDS_ON_PURPOSE.search(driver):
            return None
        left = [each for each in self._starts if each.process in self.running]
        return next(
            (each for each in left if self._is_a_training(each) and each.parent not in self.finished), None
        )

    def is_unhurt(self) -> bool:
        """Whether one training still runs, so that an error in the output was caught or is an old one."""
        alone = not any(each.rank is not None for each in self._attempt.events(Started, Progress))
        died = max((each.time for each in self._attempt.events(Died)), default=0)
        return alone and any(each.process in self.running and each.time > died for each in self._starts)

    def finished_others(self) -> int:
        """How many finished trainings a retry would do again. An evaluation may have its one redone."""
        attempt = self._attempt
        failures: list[Died | Raised] = [*attempt.events(Died), *swallowed(attempt)]
        if not failures:
            return 0
        first, progress = failures[0], attempt.events(Progress)
        kept = sum(not (each.error or each.rank) for each in attempt.events(Trained))
        if kept and lost_trainings(attempt) and not attempt.exit_code:  # it may never ask for them again
            return kept
        if any(each.process == first.process for each in progress):
            trials = {each.process for each in progress if each.steps and not each.rank}
        else:  # with no framework to ask, another run of the same script counts
            trials = {
                each.process for each in self._starts if each.program == getattr(first, "program", "") != ""
            }
        ended = {
            each.process for each in attempt.events(Ended) if each.rank is None or each.time < first.time
        }
        count = len((trials & ended) - {first.process, *(each.parent for each in attempt.events(Died))})
        return 0 if count == 1 and attempt.phase == "evaluation" else count

    def _is_a_training(self, process: Started | Died) -> bool:
        return process.process in self._trained or "train" in os.path.basename(process.program).lower()


def _is_second_try(death: Died, later: Started, driver: str) -> bool:
    pairs = zip(["", *death.arguments], death.arguments, later.arguments, strict=False)
    differing = [flag if "=" not in old else old for flag, old, new in pairs if old != new]
    return bool(_FALLS_BACK.search(driver) or (differing and all(map(_BATCH.search, differing))))


def swallowed(attempt: Attempt) -> list[Raised]:
    """Each lack of memory that a process lived through, and after which nothing was trained."""
    dead = {each.process for each in attempt.events(Died)}
    return [each for each in uncured(attempt) if each.process not in dead]


def uncured(attempt: Attempt) -> list[Raised]:
    """Each lack of memory after which nothing was trained."""
    progress = attempt.events(Progress)

    def went_on(error: Raised) -> bool:
        own = [each for each in progress if each.process == error.process]
        # An evaluation has no steps to show that its own way round the error has worked.
        if error.expected and (error.phase == "evaluation" or any(each.trained for each in own)):
            return True
        later = any((each.began or 0) > error.time for each in progress)
        return error.outlived or later or any(each.steps > error.step for each in own)

    return [each for each in attempt.events(Raised) if not went_on(each)]


def died_trainings(attempt: Attempt) -> list[Trained]:
    """A search or a callback may end a training with an exception of its own, which is no error."""
    return [each for each in attempt.events(Trained) if each.error.endswith("Error")]


def lost_trainings(attempt: Attempt) -> list[Trained]:
    """Those that died and that the script went on without, as a tuner or a worker does."""
    last = {each.process: each.number for each in attempt.events(Trained)}
    content = () if attempt.exit_code else Processes(attempt).finished
    return [t for t in died_trainings(attempt) if t.number < last[t.process] or t.process in content]
