"""Counts a fit's steps and epochs, from what Keras tells its list of callbacks."""

import functools
from typing import Any, Callable, List, Optional

from ....observer import progress as observer
from ....observer.progress import progress, training
from ....patching import patch
from ...tensorflow.observer import rates, stage
from ..library import Keras
from . import traits

running: "List[Fit]" = []


class Fit:
    """One call of `fit` or `train_on_batch`."""

    def __init__(self, keras: Keras, model: Any, whole: bool) -> None:
        self._keras, self._model, self._whole = keras, model, whole
        optimizer = getattr(model, "optimizer", None)
        optimizer = getattr(optimizer, "inner_optimizer", optimizer)
        self._passes: int = getattr(optimizer, "gradient_accumulation_steps", None) or 1
        self.errors = stage.Errors()
        self._first = training.passes is None
        self._earlier: Optional[int] = None  # epochs of other fits, which this one's numbers leave out
        self._batches = 0  # in this epoch
        self._most: Optional[int] = None  # in an epoch
        rates.note_first(optimizer)
        traits.note(keras, model)

    def saw_batch(self, size: Optional[int]) -> None:
        if self._first and size and training.examples is None:
            training.passes = None
        if self._first:
            stage.first_update(size, self._passes)
            training.averaged = True if self._passes > 1 else None

    def begin_epoch(self, callbacks: Any, epoch: int, *_: Any) -> None:
        self._batches = 0
        if self._earlier is not None:
            return
        params = getattr(callbacks, "params", None) or {}
        self._most = params.get("steps")
        done = progress.epochs or 0
        if epoch > done and self._most:  # the script goes on from a checkpoint
            progress.steps += (epoch - done) * self._most // self._passes
        self._earlier = max(done - epoch, 0)
        progress.epochs = self._earlier + epoch
        epochs = params.get("epochs")
        progress.total_epochs = epochs and self._earlier + epochs
        left = (epochs - epoch) * self._most // self._passes if epochs and self._most else None
        progress.total_steps = left and progress.steps + left
        stage.enter("training", "Keras")
        if self._first:
            observer.report()

    def end_batch(self, callbacks: Any, batch: int, *_: Any) -> None:
        # With steps_per_execution, one call stands for several batches, and the last may overshoot.
        done = min(batch + 1, self._most or batch + 1)
        self._count(done - self._batches)
        self._batches = done

    def end_epoch(self, callbacks: Any, epoch: int, *_: Any) -> None:
        progress.epochs = (self._earlier or 0) + epoch + 1
        observer.tick()

    def _count(self, batches: int) -> None:
        updates, _Passes.spare = divmod(_Passes.spare + max(batches, 0), self._passes)
        stage.updated(updates)

    def finish(self) -> None:
        if self._whole:
            traits.note(self._keras, self._model, again=True)  # it may have made its layers meanwhile
            progress.trained = not running
            stage.enter("training" if running else "setup", "Keras")
        else:
            self._count(1)


class _Passes:
    spare = 0  # since the last update, for an optimizer that accumulates


def begin(keras: Keras, model: Any, method: str, size: Optional[int]) -> Optional[Fit]:
    """None where one of Keras's methods only hands the work to another."""
    if running and running[-1]._model is model:
        running[-1].saw_batch(size)
        return None
    fit = Fit(keras, model, whole=method != "train_on_batch")
    fit.saw_batch(size)
    progress.trained = False
    stage.enter("training", "Keras")
    running.append(fit)
    return fit


def watch_callbacks(keras: Keras, module: Any) -> None:
    callbacks = module.CallbackList
    _follow(callbacks, "on_epoch_begin", Fit.begin_epoch)
    _follow(callbacks, "on_epoch_end", Fit.end_epoch)
    if hasattr(keras.Model, "train_step"):
        _follow(callbacks, "on_train_batch_end", Fit.end_batch)
    elif hasattr(callbacks, "_call_batch_hook"):  # before TensorFlow 2.2
        _follow(callbacks, "_call_batch_hook", _batch_hook)
    else:
        _follow(callbacks, "on_batch_end", Fit.end_batch)


def _batch_hook(fit: Fit, callbacks: Any, mode: str, hook: str, batch: int, *_: Any) -> None:
    if (mode, hook) == ("train", "end"):
        fit.end_batch(callbacks, batch)
    elif hook == "begin":  # such a fit validates without calling `evaluate`
        stage.enter("training" if mode == "train" else "evaluation", "Keras")


def _follow(owner: Any, name: str, see: Callable[..., None]) -> None:
    def wrap(plain: Any) -> Any:
        @functools.wraps(plain)
        def watched(*args: Any, **kwargs: Any) -> Any:
            if running and len(args) > 1 and not running[-1].errors.is_passing():
                with stage.watching:
                    see(running[-1], *args)
            return plain(*args, **kwargs)

        return watched

    patch(owner, name, wrap, "observer")
