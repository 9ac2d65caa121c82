"""Frees what the models of earlier trainings still hold. They lie in cycles, which Python seldom collects."""

import contextlib
import gc
import re
import sys
import weakref
from typing import Any, Callable, Dict, Optional

from .... import events
from ....observer.progress import progress
from ....protocol import Applied, JobConfig, Offer
from ....rescue import handlers, loop
from ..failures import OUT_OF_MEMORY
from ..interception import Call, Interception
from ..library import tf
from ..stage import Stage

NAME = "free_models"
_LEAST_BYTES, _LEAST_SHARE = 2**20, 0.05  # of all the variables
_NOT_TWICE = re.compile(r"iterator|py_func|call|queue|dataset|while|_if|collective")  # in an operation's name


class Garbage:
    def __init__(self, job_config: JobConfig, interception: Interception, stage: Stage) -> None:
        self._job_config, self._stage = job_config, stage
        self._was_needed = False
        self._trained: weakref.WeakSet[Any] = weakref.WeakSet()
        self._latest: Callable[[], Any] = lambda: None
        interception.eager_failure.subscribe(self._eager_failure)

    def training_begins(self, model: Any) -> None:
        """Once it has been needed, no later training waits for a failure."""
        self._trained.add(model)
        self._latest = weakref.ref(model)
        if self._was_needed:
            gc.collect()
            self._stage.remedies.add(NAME)

    def collect(self) -> Optional[Applied]:
        """None if that has freed little."""
        before = _variable_bytes()
        gc.collect()
        freed = before - _variable_bytes()
        if freed > max(_LEAST_BYTES, _LEAST_SHARE * before):
            self._was_needed = True
            self._stage.remedies.add(NAME)
            return Applied(
                remedy=NAME, say="The models of earlier trainings still took up memory, and were freed."
            )
        return None

    def name_kept_models(self) -> None:
        """For a failure that nothing has cured."""
        kept = [each for each in self._trained if each is not self._latest() or progress.phase != "training"]
        if len(kept) > 1 or (kept and progress.phase == "training"):
            held = f"the script still holds {len(kept)} earlier model{'s' * (len(kept) > 1)}"
            say = (
                f"Part of the memory was taken because {held}. Save each model to a file, and keep only that."
            )
            events.send(Offer(remedy=NAME, refusal=held, say=say))

    def _eager_failure(self, call: Call) -> None:
        """Building a model is a series of single operations, any of which may be the one that fails."""
        if OUT_OF_MEMORY.search(call.args[0].message):
            with events.tolerated("safe-train could not free earlier models"):
                frame: Any = sys._getframe()
                while frame.f_globals["__name__"].startswith(__name__.partition(".")[0]):
                    frame = frame.f_back
                event = None if _NOT_TWICE.search(frame.f_code.co_name) else self.collect()
                handler = handlers.find_handler(frame, tf.errors.ResourceExhaustedError)
                if event and not handlers.must_get_error(self._job_config, handler):
                    loop.report(event)
                    return
                self.name_kept_models()
        call.proceed()


def _variable_bytes() -> int:
    """It asks only for each object's type, since any other question could wake a lazy one."""
    kinds: Dict[type, bool] = {}
    total = 0
    for each in gc.get_objects():
        kind = type(each)
        if kind not in kinds:
            kinds[kind] = kind.__name__.endswith("ResourceVariable") and tf.Variable in kind.__mro__
        if kinds[kind]:
            with contextlib.suppress(AttributeError):  # it is half made
                total += (each.shape.num_elements() or 0) * each.dtype.size
    return total
