"""The places where Keras is intercepted, each once. Observing, rescuing and the backup subscribe to them."""

import sys
import threading
from typing import Any, Iterable

from ..tensorflow.interception import Call, Point
from .library import Keras

TITLE = "Following Keras"
TRAINING = ("fit", "fit_generator", "train_on_batch")
_EVALUATION = (
    *("evaluate", "evaluate_generator", "test_on_batch"),
    *("predict", "predict_generator", "predict_on_batch"),
)
_CALLBACKS = (
    "on_train_begin",
    "on_epoch_begin",
    "on_epoch_end",
    "on_test_begin",
    "on_test_end",
    "on_predict_batch_begin",
)


class Interception:
    """`update` is TensorFlow's point for an optimizer's update."""

    def __init__(self, keras: Keras, update: Point) -> None:
        self._keras, self._update = keras, update
        self.method = Point()  # `fit` and its like
        self.compiled = Point()
        self.callbacks = Point()  # what Keras tells its list of callbacks
        self.model_called = Point()  # for the outermost model alone
        self.weight_added = Point()
        self._is_in_a_model = threading.local()

    def install(self) -> None:
        keras, callbacks = self._keras, self._keras.package.callbacks.CallbackList
        _intercept(self.method, keras.Model, (*TRAINING, *_EVALUATION))
        _intercept(self.compiled, keras.Model, ["compile"])
        # Before TensorFlow 2.2, the end of a batch was told in other ways.
        older = "_call_batch_hook" if hasattr(callbacks, "_call_batch_hook") else "on_batch_end"
        batch_ended = "on_train_batch_end" if hasattr(keras.Model, "train_step") else older
        _intercept(self.callbacks, callbacks, (*_CALLBACKS, batch_ended))
        if not keras.on_tensorflow:
            return
        _intercept(self.weight_added, keras.Layer, ["add_weight"])
        every_call = Point()
        every_call.subscribe(self._called)
        every_call.intercept(keras.Model, "__call__", TITLE)
        for name, module in list(sys.modules.items()):  # each release has its own bases of optimizers
            if name.startswith(keras.package.__name__ + ".") and "optimizer" in name:
                for kind in [
                    each
                    for each in vars(module).values()
                    if issubclass(type(each), type) and keras.owns(each)
                ]:
                    _intercept(self._update, kind, {"apply", "apply_gradients"}.intersection(vars(kind)))

    def _called(self, call: Call) -> Any:
        if vars(self._is_in_a_model):
            return call.proceed()
        self._is_in_a_model.now = True
        try:
            return self.model_called.pass_on(call)
        finally:
            del self._is_in_a_model.now


def _intercept(point: Point, owner: Any, names: Iterable[str]) -> None:
    """In the class that defines each. Keras loads a model uncompiled if `compile` seems to be overridden."""
    for name in names:
        for kind in [each for each in owner.__mro__ if name in vars(each)][:1]:
            point.intercept(kind, name, TITLE)
