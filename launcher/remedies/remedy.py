"""What every remedy answers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from launcher.inside.safe_train_inside.protocol import Training
from launcher.model.failure import Figures, Kind
from launcher.model.fidelity import CHANGED, Caveat
from launcher.model.job import Knob, Plan
from launcher.model.ladder import Change, Ladder, Value
from launcher.model.run import Attempt, merged
from launcher.model.settings import Settings


class PassedOver(Exception):
    """The rung cannot help. The message says why."""


class NoChange(Exception):
    """One remedy of a rung does nothing. Its others still may."""


class Situation(NamedTuple):
    """What bears on a rung, besides the settings so far."""

    ladder: Ladder
    plan: Plan
    env: Mapping[str, str]  # the job's, before any rung
    gpus: int = 1
    attempts: Sequence[Attempt] = ()  # the last has just failed; none before the job has run
    learned: Mapping[str, Value] = {}  # what an earlier run needed

    @property
    def in_evaluation(self) -> bool:
        return bool(self.attempts) and self.attempts[-1].phase == "evaluation"

    @property
    def seen(self) -> Training:
        """The most that the attempts have shown of the training."""
        return merged(each.training for each in self.attempts)

    def knob(self, name: str) -> Knob:
        if name not in self.plan.knobs:
            raise NoChange(f"{name} was not found in this job")
        return self.plan.knobs[name]


class Review(NamedTuple):
    """Where a remedy had no effect: what to say, and the settings to go on from."""

    remark: str
    settings: Settings
    enough: bool = False  # they are worth an attempt with no further rung


class Remedy(ABC):
    name: str
    serves = frozenset({Kind.GPU_OOM, Kind.GPU_INIT})
    bound = True  # it lives in the job's flags, configs or source; otherwise code in inside/ applies it
    counted = True  # it takes `halve` and `double`
    in_place = False  # the code inside the job may apply it without a restart
    slices = False  # the model is given fewer examples at a time
    fidelity = CHANGED  # at best
    may_fall_short = False  # of that, for some models
    neutral = False  # for records that have no fidelity: it did not count as another experiment
    condition = ""  # when it can apply, if only running the job can tell
    words = ""  # what it does, where its name does not say so to a newcomer

    @abstractmethod
    def read(self, text: str) -> Change:
        """Its value in a rung, other than `halve` and `double`. Raises ValueError."""

    @abstractmethod
    def step(self, change: Change, settings: Settings, situation: Situation) -> dict[str, Value]:
        """The knobs that it sets next. Raises NoChange or PassedOver."""

    def review(self, settings: Settings, situation: Situation) -> Review | None:
        """Whether it took effect in the attempt that failed."""
        return None

    def memory_left(self, failed: Settings, new: Settings, figures: Figures, plan: Plan) -> float:
        """The least share of its memory that the job could need after the change."""
        return 0

    def too_timid(self, failed: Settings, new: Settings, figures: Figures) -> bool:
        """Whether a repeating rung should be taken once more before the next attempt."""
        return False

    def promise(self, settings: Settings, situation: Situation) -> str:
        """The fidelity to expect of an attempt at these settings."""
        return self.fidelity

    def caveats(self, typed: Training, attempt: Attempt, plan: Plan) -> list[Caveat]:
        """What it meant for the experiment. `typed` is what was seen of the command as typed."""
        return [Caveat(self.fidelity)]
