"""One call of `train` or `fit`. Nothing is put on the trainer or the model, which the job may save."""

import itertools
from typing import Any, Callable, List, Optional

from .... import events
from ....observer.progress import progress, report
from ....patching import around, undo
from ....protocol import Trained

_NUMBERS = itertools.count(1)
_ENDLESS = 2**31
_MEANT = ("Pruned", "TunerExit")  # a search ends a trial by raising an error


class Training:
    """A context, whose hooks come off at its end."""

    def __init__(self) -> None:
        self._number = next(_NUMBERS)
        self._by = f"training {self._number}"
        self.remedies: List[str] = []

    def hook(self, target: Any, name: str, hook: Callable[..., Any]) -> None:
        """Has `hook(method, ...)` called in place of this one object's method."""

        def dispatch(original: Any, owner: Any, *args: Any, **kwargs: Any) -> Any:
            if owner is target:
                return hook(original.__get__(owner), *args, **kwargs)
            return original(owner, *args, **kwargs)

        self.hook_class(type(target), name, dispatch)

    def hook_class(self, kind: type, name: str, hook: Callable[..., Any]) -> None:
        around(kind, name, hook, self._by)

    def stepping(self, epochs: int, total_epochs: Optional[int], steps_left: float) -> None:
        """A limit that is unknown may be negative or huge."""
        progress.epochs = epochs
        progress.total_epochs = total_epochs if total_epochs and 0 < total_epochs < _ENDLESS else None
        progress.total_steps = progress.steps + int(steps_left) if 0 < steps_left < _ENDLESS else None

    def finished(self, epochs: int) -> None:
        progress.trained, progress.epochs = True, epochs

    def __enter__(self) -> "Training":
        return self

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        with events.tolerated("safe-train could not record the end of a training"):
            undo(self._by)
            died = isinstance(error, Exception) and not any(word in kind.__name__ for word in _MEANT)
            cause = {"error": kind.__name__, "message": str(error)} if died else {}
            events.send(Trained(number=self._number, remedies=self.remedies, **cause))
            report()
