"""Where the training stands, as the observers and the rescue of TensorFlow and Keras all see it."""

import contextlib
import numbers
import sys
from typing import Any, Optional, Set

from ... import events
from ...observer import progress as reporter
from ...observer.progress import progress, training
from ...protocol import Trained
from .library import gist, tf

_MOST_STATES = 64
_MOST_TRAININGS = 200  # a script that calls fit more often uses it as a step

observing = events.tolerated("safe-train lost sight of the training")


class Stage:
    def __init__(self) -> None:
        self.keras_methods = 0  # inside `fit` and its like, only what Keras says is observed
        self.on_batch: Any = None  # is told the examples of a batch that a step was seen to take
        self.remedies: Set[str] = set()  # at work in this training
        self._trainings = 0
        self._reported: Set[Any] = set()
        self._has_rate = False

    def enter(self, phase: Optional[str], framework: str = "TensorFlow") -> None:
        """A new state is reported at once, since TensorFlow may abort the process. A known one waits."""
        progress.phase = phase
        if progress.framework != "Keras":
            progress.framework = framework
        state = (phase, progress.trained, training.batch, training.examples, training.evaluation_batch)
        if state in self._reported or len(self._reported) >= _MOST_STATES:
            reporter.tick()
        else:
            self._reported.add(state)
            reporter.report()

    def updated(self, count: int = 1) -> None:
        progress.phase, progress.trained = "training", False
        reporter.step(count)

    def first_update(self, batch: Optional[int], passes: int = 1) -> None:
        if training.passes is None:
            training.batch, training.passes = batch, passes
            training.examples = batch and batch * passes

    def training_ended(self, error: str = "", message: str = "") -> None:
        self._trainings += 1
        if error or self._trainings <= _MOST_TRAININGS:
            remedies = sorted(self.remedies)
            events.send(
                Trained(number=self._trainings, error=error, message=gist(message), remedies=remedies)
            )
        self.remedies.clear()

    def saw_optimizer(self, optimizer: Any) -> None:
        if not self._has_rate and optimizer is not None:
            self._has_rate = True
            training.learning_rate = learning_rate(optimizer)


def innermost(optimizer: Any) -> Any:
    """One optimizer may wrap another, as for loss scaling."""
    inner = [each for each in vars(optimizer).values() if hasattr(type(each), "apply_gradients")]
    return innermost(inner[0]) if inner else optimizer


def learning_rate(optimizer: Any) -> Optional[float]:
    """It goes by what is stored. Asking would call the script's schedule, or shift a graph's seeds."""
    fields = {name.lstrip("_"): value for name, value in vars(innermost(optimizer)).items()}
    fields.update(fields.get("hyper", {}))
    rate: Any = fields.get("learning_rate", fields.get("lr"))
    if hasattr(type(rate), "get_config"):  # of a schedule, the rate that the rest is derived from
        schedule = vars(rate)
        first = schedule.get("initial_learning_rate", next(iter(schedule.get("values", ())), None))
        rate = schedule.get("warmup_target") or first
    if hasattr(type(rate), "assign") and hasattr(type(rate), "numpy"):
        has_graphs = "tensorflow" in sys.modules
        with tf.init_scope() if has_graphs else contextlib.ExitStack():
            rate = None if has_graphs and not tf.executing_eagerly() else float(rate.numpy())
    return float(f"{float(rate):.7g}") if isinstance(rate, numbers.Real) else None  # as typed, before float32
