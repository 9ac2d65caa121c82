"""Reports what Keras does. It adds no callback and no operation, and reads no object that could load data."""

import numbers
import weakref
from typing import Any, Dict, List, Optional, Set

from ...observer import progress as reporter
from ...observer.progress import progress, training
from ..tensorflow import Adapter
from ..tensorflow.interception import Call
from ..tensorflow.library import rows, tf, version
from ..tensorflow.stage import Stage, observing
from .interception import TRAINING, Interception
from .library import Errors, Keras, layers_of, named_arguments

_KERAS_DEFAULT = 32  # examples in a batch
_NOISE = ("rate", "stddev", "dropout", "recurrent_dropout")


class Observer:
    def __init__(self, keras: Keras, interception: Interception, adapter: Adapter) -> None:
        self._keras, self._adapter, self._stage = keras, adapter, adapter.stage
        self._fits: List[_Fit] = []  # that are running
        self._traits = _Traits(keras)
        self._spare_passes = 0  # since the last update, for an optimizer that accumulates
        interception.method.subscribe(self._method)
        interception.callbacks.subscribe(self._callbacks)
        interception.model_called.subscribe(self._model_called)
        interception.weight_added.subscribe(self._weight_added)

    def _method(self, call: Call) -> Any:
        stage, before, outer = self._stage, progress.phase, self._stage.on_batch
        fit = None
        with observing:
            fit = self._begin(call)
        stage.keras_methods += 1
        try:
            result = call.proceed()
        except BaseException as error:
            if fit and fit.is_whole:
                stage.training_ended(type(error).__name__, str(error))
            raise
        finally:
            stage.keras_methods -= 1
            stage.on_batch = outer
            self._fits = [each for each in self._fits if each is not fit]
        with observing:
            if fit:
                self._finish(fit)
            elif call.name not in TRAINING:
                stage.enter(before, "Keras")
        return result

    def _begin(self, call: Call) -> "Optional[_Fit]":
        """None for an evaluation, and where one of Keras's methods only hands the training to another."""
        model, size = call.args[0], _batch_size(call)
        replicas = getattr(getattr(model, "distribute_strategy", None), "num_replicas_in_sync", 1)
        if call.name not in TRAINING:
            self._stage.on_batch = None if size else lambda seen: self._evaluates(seen * replicas)
            self._evaluates(size)
            return None
        if self._fits and self._fits[-1].model is model:
            self._fits[-1].saw_batch(size)
            return None
        fit = _Fit(self._stage, model, is_whole=call.name != "train_on_batch")
        self._fits.append(fit)
        self._stage.on_batch = lambda seen: fit.saw_batch(seen * replicas)
        self._traits.note(model)
        if fit.is_whole:
            self._adapter.garbage.training_begins(model)
        progress.trained = False
        fit.saw_batch(size)
        return fit

    def _evaluates(self, size: Optional[int]) -> None:
        training.evaluation_batch = size or training.evaluation_batch
        self._stage.on_batch = None if size else self._stage.on_batch
        self._stage.enter("evaluation", "Keras")

    def _finish(self, fit: "_Fit") -> None:
        if not fit.is_whole:
            self._count(fit, 1)
            return
        self._traits.note(fit.model, again=True)  # it may have made its layers meanwhile
        progress.trained = not self._fits
        self._stage.training_ended()
        self._stage.enter("training" if self._fits else "setup", "Keras")

    def _count(self, fit: "_Fit", batches: int) -> None:
        updates, self._spare_passes = divmod(self._spare_passes + max(batches, 0), fit.passes)
        self._stage.updated(updates)

    def _callbacks(self, call: Call) -> Any:
        if self._fits and not self._fits[-1].errors.is_passing():
            with observing:
                self._told(self._fits[-1], call.name, *call.args)
        return call.proceed()

    def _told(self, fit: "_Fit", name: str, callbacks: Any, *said: Any) -> None:
        if name in ("on_test_begin", "on_test_end"):  # an older fit validates without calling `evaluate`
            self._stage.enter("evaluation" if name == "on_test_begin" else "training", "Keras")
        elif name == "on_epoch_begin" and said:
            fit.begin_epoch(getattr(callbacks, "params", None) or {}, said[0])
        elif name == "on_epoch_end" and said:
            fit.end_epoch(said[0])
        elif name.endswith("batch_end") and said:
            self._count(fit, fit.end_batch(said[0]))
        elif name == "_call_batch_hook" and said[:2] == ("train", "end"):
            self._count(fit, fit.end_batch(said[2]))

    def _model_called(self, call: Call) -> Any:
        with observing:
            inputs = call.args[1] if len(call.args) > 1 else call.kwargs.get("inputs")
            leaves = tf.nest.flatten(inputs) if version() >= (2, 4) else ()
            if any(type(each).__name__ == "KerasTensor" for each in leaves):
                pass  # it only wires one model into another
            elif not self._stage.keras_methods:
                if self._adapter.loops.model_called(rows(inputs), is_told_to_train(call)):
                    self._traits.note(call.args[0])
            elif (
                self._stage.on_batch
                and self._adapter.interception.tapes
                and tf.executing_eagerly()
                and rows(inputs)
            ):
                self._stage.on_batch(rows(inputs))
        return call.proceed()

    def _weight_added(self, call: Call) -> Any:
        if progress.phase is None and not progress.steps:
            self._stage.enter("setup", "Keras")
        return call.proceed()


def is_told_to_train(call: Call) -> bool:
    return call.kwargs.get("training", call.args[2] if len(call.args) > 2 else None) is True


def _batch_size(call: Call) -> Optional[int]:
    """Of arrays. That of other data is seen at its first step."""
    if call.name.endswith("_on_batch"):  # such a step is too short to pay for reading a signature
        return rows(call.args[1] if len(call.args) > 1 else call.kwargs.get("x"))
    given = named_arguments(call)
    count = rows(given.get("x"))
    if count is None:
        return None
    if given.get("validation_data") is None:
        count = int(count * (1 - (given.get("validation_split") or 0)))
    steps = given.get("steps_per_epoch") or given.get("steps")
    return min(count, int(given.get("batch_size") or (-(-count // steps) if steps else _KERAS_DEFAULT)))


class _Fit:
    """One call of `fit` or `train_on_batch`."""

    def __init__(self, stage: Stage, model: Any, is_whole: bool) -> None:
        self._stage, self.model, self.is_whole, self.errors = stage, model, is_whole, Errors()
        optimizer = getattr(model, "optimizer", None)
        inner = getattr(optimizer, "inner_optimizer", optimizer)
        self.passes: int = getattr(inner, "gradient_accumulation_steps", None) or 1
        self._is_first = training.passes is None
        self._earlier: Optional[int] = None  # epochs of other fits, which this one's numbers leave out
        self._batches = 0  # in this epoch
        self._most: Optional[int] = None  # in an epoch
        stage.saw_optimizer(optimizer)

    def saw_batch(self, size: Optional[int]) -> None:
        if self._is_first and training.examples is None:
            training.passes, training.averaged = None, True if self.passes > 1 else None
            self._stage.first_update(size, self.passes)
        self._stage.enter("training", "Keras")

    def begin_epoch(self, params: Dict[str, Any], epoch: int) -> None:
        self._batches = 0
        if self._earlier is not None:
            return
        self._most, epochs, done = params.get("steps"), params.get("epochs"), progress.epochs or 0
        if epoch > done and self._most:  # the script goes on from a checkpoint
            progress.steps += (epoch - done) * self._most // self.passes
        self._earlier = max(done - epoch, 0)
        progress.epochs, progress.total_epochs = self._earlier + epoch, epochs and self._earlier + epochs
        left = (epochs - epoch) * self._most // self.passes if epochs and self._most else None
        progress.total_steps = left and progress.steps + left
        self._stage.enter("training", "Keras")
        if self._is_first:
            reporter.report()

    def end_batch(self, batch: int) -> int:
        """Returns how many have ended: several with steps_per_execution, where the last may overshoot."""
        before, self._batches = self._batches, min(batch + 1, self._most or batch + 1)
        return self._batches - before

    def end_epoch(self, epoch: int) -> None:
        progress.epochs = (self._earlier or 0) + epoch + 1
        reporter.tick()


class _Traits:
    """Whether the models that are trained have batch statistics or random layers. None if that is unknown."""

    def __init__(self, keras: Keras) -> None:
        self._keras = keras
        self._seen: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._statistics: Set[Optional[bool]] = set()
        self._random: Set[Optional[bool]] = set()

    def note(self, model: Any, again: bool = False) -> None:
        if id(model) in self._seen and not again:
            return
        self._seen[id(model)] = model
        for layer in layers_of(model):
            kinds = " ".join(kind.__name__ for kind in type(layer).__mro__ if self._keras.owns(kind))
            otherwise = False if self._keras.is_plain(layer) else None  # the job's own code may do anything
            self._statistics.add(("BatchNormalization" in kinds and bool(layer.trainable)) or otherwise)
            self._random.add(_draws(layer, kinds) or otherwise)
        training.batch_statistics, training.random_layers = (
            True if True in each else None if None in each else False
            for each in (self._statistics, self._random)
        )


def _draws(layer: Any, kinds: str) -> bool:
    if any(kind.startswith("Rand") for kind in kinds.split()):
        return True
    rates = [value for name, value in vars(layer).items() if name.lstrip("_") in _NOISE]
    may_have = any(word in kinds for word in ("Dropout", "Noise", "Attention", "Cell"))
    return may_have and any(isinstance(each, numbers.Real) and float(each) > 0 for each in rates)
