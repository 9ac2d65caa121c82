"""Turns what the hooks see into events."""

import sys
import time
import traceback
import weakref
from typing import Any, List, Optional, Set, Tuple

from ....errors import chain
from ....observer import progress as observer
from ....observer.progress import progress, training
from ..hooks import Hooks, Listener
from . import models
from .first_update import FirstUpdate
from .loops import Loops
from .passes import Passes

_NAME = "PyTorch"
# Forward passes to look at: while the first update's backward pass is awaited, and after a sign of change.
_PATIENT, _GLANCE = 40, 3
# A job that changes mode at every step gets this many glances, and then one a second.
_FREE_GLANCES = 100
# After so many steps, one is looked at only about every so many seconds, or steps if that is sooner.
_CLOSELY, _QUIET, _MOST_QUIET = 64, 0.5, 1000


class Observer(Listener):
    def __init__(self, torch: Any, hooks: Hooks, passes: Passes) -> None:
        self._torch, self._hooks, self._passes = torch, hooks, passes
        self._first: Optional[FirstUpdate] = FirstUpdate(torch)
        self._optimisers: "weakref.WeakSet[Any]" = weakref.WeakSet()
        self._loops = Loops()
        self._next_survey = 0
        # Each as (id, training mode): models that the first update ran, with gradients and without.
        self._learners: Set[Tuple[int, bool]] = set()
        self._helpers: Set[Tuple[int, bool]] = set()
        self._batch_size: Optional[int] = None  # of the latest loader
        self._new_data = self._training_data = 0  # ids of data sets
        self._epoch_began = 0
        self._looked = 0, 0.0  # the step, and when
        self._glances, self._next_glance = 0, 0.0
        if not progress.framework:
            progress.framework, progress.phase = _NAME, "setup"
        passes.look(_PATIENT)

    def optimiser_made(self, optimiser: Any) -> None:
        self._optimisers.add(optimiser)
        self._hooks.counted = self._next_survey = self._hooks.quiet = 0
        progress.trained = False
        if training.learning_rate is None:
            training.learning_rate = models.learning_rate(optimiser)
        if self._first:
            self._first = FirstUpdate(self._torch)  # passes so far were trials
            progress.phase = "setup"
        elif progress.phase == "evaluation":
            progress.phase = "setup"
        self._glance()
        observer.tick()

    def stepped(self, optimiser: Any) -> None:
        if id(optimiser) != self._hooks.counted:
            if self._hooks.counted:
                return
            self._hooks.counted = id(optimiser)
        if progress.phase != "training" or progress.steps >= self._next_survey:
            progress.framework, progress.phase, progress.trained = _NAME, "training", False
            self._next_survey = 2 * progress.steps
            self._loops.learn()
        observer.step()
        (step, then), self._looked = self._looked, (progress.steps, time.monotonic())
        if progress.steps > _CLOSELY and not self._first:
            per_second = (progress.steps - step) / max(self._looked[1] - then, 1e-6)
            self._hooks.quiet = min(int(_QUIET * per_second), _MOST_QUIET)
        if self._first and self._first.passes:
            self._end_first_update(self._first)
            progress.began = progress.began or time.time()
            observer.report()

    def mode_changed(self, mode: bool) -> None:
        if not mode or self._first:
            self._glance()
        if mode:
            self._back_to_training()

    def loader_began(self, loader: Any) -> None:
        self._batch_size = loader.batch_size or getattr(loader.batch_sampler, "batch_size", None)
        self._next_survey = self._hooks.quiet = 0
        if id(loader.dataset) == self._training_data:
            self._count_epoch()
            self._back_to_training()
        else:
            self._new_data = id(loader.dataset)
            self._glance()

    def pass_began(self, module: Any, args: Any, kwargs: Any) -> None:
        if any(kind.__module__.startswith("keras.") for kind in type(module).__mro__):
            self._passes.look(0)  # Keras has an observer of its own
            return
        batch = models.batch(self._torch, module, args, kwargs, self._batch_size)
        learning = self._torch.is_grad_enabled()
        before = progress.phase, training.batch
        progress.framework = _NAME
        if self._evaluates(module, learning):
            if progress.phase != "evaluation" or self._new_data:
                training.evaluation_batch = batch
                self._judge_end([*traceback.walk_stack(sys._getframe()), *_frames_of(sys.exc_info()[1])])
            progress.phase, self._hooks.quiet = "evaluation", 0
        else:
            progress.phase = "training"
            if self._new_data:
                self._training_data = self._new_data
                self._count_epoch()
            if self._first:
                (self._learners if learning else self._helpers).add((id(module), module.training))
                if learning:
                    self._first.forward(module, batch)
        self._new_data = 0
        # A pass may end the process with no chance to report, but a week of evaluations must stay bounded.
        early = self._glances < _FREE_GLANCES and before != (progress.phase, training.batch)
        (observer.report if early else observer.tick)()

    def sliced_pass_began(self, model: Any, batch: int) -> None:
        progress.framework, progress.phase = _NAME, "training"
        if self._new_data:
            self._training_data, self._new_data = self._new_data, 0
        if self._first:
            self._first.forward(model, batch)
            self._first.backward(None)

    def pass_ended(self) -> None:
        if self._first:
            self._first.forward_ended()

    def backward_began(self, loss: Any) -> None:
        if self._first:
            if self._optimisers and progress.phase == "setup":
                progress.phase = "training"  # the forward pass was inside a compiled function
            self._first.backward(loss)

    def backward_ended(self) -> None:
        if self._first:
            self._passes.look(_PATIENT)
            if self._first.backward_ended():
                self._end_first_update(self._first)

    def ending(self) -> None:
        """An evaluation may give no sign of itself. The error that ends the job shows where it was."""
        frames = _frames_of(getattr(sys, "last_value", None))
        if frames:
            self._judge_end(frames)
            calls = [frame.f_locals for frame, _ in frames if frame.f_code.co_name == "_call_impl"]
            if progress.trained and progress.phase == "training":
                progress.phase = "evaluation" if calls else None
            if progress.phase == "setup" and any(
                "_dynamo" in frame.f_code.co_filename for frame, _ in frames
            ):
                progress.phase = None  # a compiled function hides its passes
            if calls and progress.phase == "evaluation" and training.evaluation_batch is None:
                module, args, kwargs = (calls[0].get(name) for name in ("self", "args", "kwargs"))
                training.evaluation_batch = models.batch(self._torch, module, args, kwargs, None)
        observer.report()

    def _evaluates(self, module: Any, learning: bool) -> bool:
        """A teacher, or a GAN's generator, runs without gradients as a part of training."""
        if not self._optimisers and not progress.steps:
            return not (learning and module.training)
        if self._first:
            return not (learning or module.training) and models.is_optimised(module, self._optimisers)
        if learning:
            # The script has forgotten `no_grad`, unless it trains in this mode too.
            was_training = (id(module), True) in self._learners and (id(module), False) not in self._learners
            return was_training and not module.training
        return (id(module), module.training) not in self._helpers

    def _glance(self) -> None:
        if self._passes.looking and not self._first:
            return
        if self._glances < _FREE_GLANCES or time.monotonic() >= self._next_glance:
            self._glances += not self._passes.looking
            self._next_glance = time.monotonic() + 1
            self._passes.look(_PATIENT if self._first else _GLANCE)

    def _back_to_training(self) -> None:
        # Libraries restore the mode while an error passes.
        if (
            progress.phase == "evaluation"
            and self._optimisers
            and not (progress.trained or sys.exc_info()[0])
        ):
            progress.phase = "training"

    def _end_first_update(self, first: FirstUpdate) -> None:
        self._first = None
        self._passes.look(0)
        self._passes.leave_backward()
        first.end()

    def _count_epoch(self) -> None:
        if progress.total_steps is None and progress.total_epochs is None:  # a trainer counts its own
            if not progress.steps:
                progress.epochs = 0
            elif progress.epochs is not None and progress.steps > self._epoch_began:
                progress.epochs += 1
        self._epoch_began = progress.steps

    def _judge_end(self, frames: Any) -> None:
        if self._hooks.counted and self._loops.were_left(frames):
            progress.trained = True
            self._count_epoch()


def _frames_of(error: Optional[BaseException]) -> List[Tuple[Any, int]]:
    """With those of the errors that were being handled: a loop that one of them broke has not finished."""
    return [frame for each in reversed(chain(error)) for frame in traceback.walk_tb(each.__traceback__)]
