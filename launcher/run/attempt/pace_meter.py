"""Measures the pace of a job that uses the host's memory on every step."""

import time
from collections.abc import Callable, Sequence

from launcher.decision.pace import LONG_WORK
from launcher.diagnosis.lines import clean
from launcher.diagnosis.position import leading, steps_done
from launcher.inside.safe_train_inside.protocol import Applied, Progress, Spilling
from launcher.model.ladder import UNIFIED_MEMORY
from launcher.model.run import Attempt, Pace, moment

# The first steps may be slow for other reasons, so it takes longer to stop a job than to let it go on.
_GLIMPSE, _SETTLED, _FEW_STEPS, _ONE_STEP = 2, 10, 3, 60
_NO_STEPS = 300


class PaceMeter:
    """`judge` is given the pace and how long the job has worked. `tell` hears of a new verdict."""

    def __init__(
        self, attempts: Sequence[Attempt], judge: Callable[[Pace, float], bool], tell: Callable[[Pace], None]
    ) -> None:
        *self._earlier, self._attempt = attempts
        self._judge, self._tell = judge, tell
        self._since: float | None = None
        self._marks: list[tuple[float, int]] = []  # the first and the latest count, each with its time

    def is_too_slow(self, output: bytes) -> bool:
        """It is called at every tick, with the end of the job's output."""
        attempt, now = self._attempt, time.time()
        spills = [each for each in attempt.events(Spilling) if each.size]
        pages = any(each.remedy == UNIFIED_MEMORY and not each.in_place for each in attempt.events(Applied))
        if not spills and not (pages and UNIFIED_MEMORY in attempt.position.knobs):
            self._since, self._marks, attempt.pace = None, [], None
            return False
        self._since, progress = self._since or now, leading(attempt)
        done, total = steps_done(attempt, clean(output.replace(b"\r", b"\n"))) or (0, None)
        seconds, steps = self._measure(done, progress.time if progress.steps else now)
        unseen = not steps and now - self._since > _NO_STEPS
        if seconds < _GLIMPSE and not unseen:
            return False
        step = seconds / steps if steps else None
        left = max(total - done, 0) * step if step and total else None
        pace = Pace(step, self._step_before(spills), left, now, self._spilled(spills, progress))
        is_sure = unseen or seconds >= (_SETTLED if steps >= _FEW_STEPS else _ONE_STEP)
        return self._stops(pace, now - (progress.began or moment(attempt.started)), is_sure)

    def _measure(self, done: int, when: float) -> tuple[float, int]:
        """The seconds and the steps since the first count. A count that falls begins anew."""
        if done and (not self._marks or done < self._marks[-1][1]):
            self._marks = [(when, done)]
        elif done and done > self._marks[-1][1]:
            self._marks[1:] = [(when, done)]
        return (self._marks[-1][0] - self._marks[0][0], done - self._marks[0][1]) if self._marks else (0, 0)

    def _stops(self, pace: Pace, worked: float, is_sure: bool) -> bool:
        told = self._attempt.pace
        # After long work, the verdict can no longer change.
        pace.goes_on = bool(told and worked > LONG_WORK) or self._judge(pace, worked)
        if not (pace.goes_on or is_sure):
            return False
        self._attempt.pace = pace
        if not told or not pace.goes_on:
            self._tell(pace)
        return not pace.goes_on

    def _step_before(self, spills: Sequence[Spilling]) -> float | None:
        paces = [each.step_before for each in spills]
        paces += [
            (event.time - event.began) / (event.steps - 1)
            for event in (leading(each) for each in self._earlier if not each.pace)
            if event.began and event.steps > _FEW_STEPS
        ]
        return next(filter(None, paces), None)

    def _spilled(self, spills: Sequence[Spilling], progress: Progress) -> float:
        """As a share of the card. For the driver's paging it is only the least that is known."""
        card = min((each.total for each in self._attempt.cards if each.total), default=0)
        needs = [(each.figures.in_use or 0) + (each.figures.requested or 0) for each in self._earlier]
        needs += [held for _, held in progress.memory]
        size = max(each.size for each in spills) if spills else max([card, *needs]) - card
        return size / card if card else 0
