"""What the watchers of TensorFlow and Keras share."""

import sys
from typing import Any, Callable, List, Optional, Set

from .... import events
from ....observer import progress as observer
from ....observer.progress import progress, training

_MOST_STATES = 64
_reported: Set[Any] = set()
at_next_update: List[Callable[[], None]] = []

watching = events.tolerated("safe-train lost sight of the training")


class _Depth:
    """How many `with` blocks are open, in any thread, since a strategy runs replicas in threads."""

    def __init__(self) -> None:
        self.open: List[None] = []

    def __enter__(self) -> None:
        self.open.append(None)

    def __exit__(self, *_: Any) -> None:
        self.open.pop()


# Inside `fit` and its like, Keras says what goes on, and tapes, functions and sessions are not watched.
keras_method = _Depth()


class Errors:
    """TensorFlow 2.0 and 2.1 tell the callbacks of a batch's and an epoch's end even as an error passes."""

    def __init__(self) -> None:
        self._handled = id(sys.exc_info()[1])  # the fit may itself be called from an `except`

    def is_passing(self) -> bool:
        error = sys.exc_info()[1]
        return error is not None and id(error) != self._handled


def enter(phase: Optional[str], framework: str = "TensorFlow") -> None:
    """A new state is reported at once, since TensorFlow may abort the process. One seen before can wait."""
    progress.phase = phase
    if progress.framework != "Keras":
        progress.framework = framework
    state = (phase, progress.trained, training.batch, training.examples, training.evaluation_batch)
    if state in _reported or len(_reported) >= _MOST_STATES:
        observer.tick()
    else:
        _reported.add(state)
        observer.report()


def updated(count: int = 1) -> None:
    progress.phase, progress.trained = "training", False
    while at_next_update:
        at_next_update.pop()()
    observer.step(count)


def first_update(batch: Optional[int], passes: int = 1) -> None:
    if training.passes is None:
        training.batch, training.passes = batch, passes
        training.examples = batch and batch * passes


def rows(inputs: Any) -> Optional[int]:
    """The length of the first array among a model's inputs."""
    while isinstance(inputs, (list, tuple, dict)) and inputs:
        inputs = next(iter(inputs.values() if isinstance(inputs, dict) else inputs))
    try:
        return int(inputs.shape[0])
    except (AttributeError, IndexError, TypeError, ValueError):  # no array, or one of unknown length
        return None
