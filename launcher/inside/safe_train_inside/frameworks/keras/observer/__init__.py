"""Reports what Keras does. It adds no callback and no operation, so the job runs as it would bare.

`fits` counts steps and epochs, `sizes` finds the batch, and `traits` looks at the layers.
"""

import functools
import sys
from typing import Any

from ....imports import after_import
from ....observer.progress import progress, training
from ....patching import patch
from ...tensorflow.observer import loops, stage
from ..library import Keras, named_arguments
from . import fits, sizes, traits

_TRAINING = ("fit", "fit_generator", "train_on_batch")
_EVALUATION = (
    *("evaluate", "evaluate_generator", "test_on_batch"),
    *("predict", "predict_generator", "predict_on_batch"),
)
# Where each Keras keeps the base of its optimizers, and the method that every update goes through.
_OPTIMIZERS = (
    ("optimizers.base_optimizer", "BaseOptimizer", "apply"),
    ("optimizers.optimizer", "_BaseOptimizer", "apply_gradients"),
    ("optimizers.optimizer_experimental.optimizer", "_BaseOptimizer", "apply_gradients"),
    ("optimizers.legacy.optimizer_v2", "OptimizerV2", "apply_gradients"),
    ("optimizers.optimizer_v2.optimizer_v2", "OptimizerV2", "apply_gradients"),
    ("optimizer_v2.optimizer_v2", "OptimizerV2", "apply_gradients"),
)


def hook(keras: Keras) -> None:
    for name in (*_TRAINING, *_EVALUATION):
        if hasattr(keras.Model, name):
            patch(keras.Model, name, functools.partial(_method, keras, name), "observer")
    after_import(f"{keras.package}.callbacks", functools.partial(fits.watch_callbacks, keras))
    sizes.watch_generators(keras)
    if keras.is_3 and keras.module("backend").backend() != "tensorflow":
        return
    patch(keras.Model, "__call__", functools.partial(_direct_call, keras), "observer")
    layer = next(kind for kind in keras.Model.__mro__ if kind.__name__ == "Layer")
    patch(layer, "add_weight", _add_weight, "observer")
    for module, base, method in _OPTIMIZERS:
        after_import(f"{keras.package}.{module}", functools.partial(_watch_optimizers, base, method))


def _watch_optimizers(base: str, method: str, module: Any) -> None:
    if hasattr(module, base):
        loops.watch_updates(getattr(module, base), method)


def _method(keras: Keras, name: str, plain: Any) -> Any:
    @functools.wraps(plain)
    def watched(model: Any, *args: Any, **kwargs: Any) -> Any:
        before, fit, size = progress.phase, None, None
        with stage.watching:
            # A step of one batch is too short to pay for reading a signature.
            if name.endswith("_on_batch"):
                size = stage.rows(args[0] if args else kwargs.get("x"))
            else:
                size = sizes.of_call(_arguments(plain, model, args, kwargs))
            if name in _TRAINING:
                fit = fits.begin(keras, model, name, size)
            else:
                training.evaluation_batch = size or training.evaluation_batch
                stage.enter("evaluation", "Keras")
        try:
            with stage.keras_method:
                result = plain(model, *args, **kwargs)
        finally:
            if fit:
                fits.running.remove(fit)
        with stage.watching:
            if fit:
                fit.finish()
            elif name in _EVALUATION:
                stage.enter(before, "Keras")
        return result

    vars(watched)["autograph_info__"] = None  # AutoGraph leaves such a function alone
    return watched


def _arguments(plain: Any, model: Any, args: Any, kwargs: Any) -> Any:
    try:
        return named_arguments(plain, model, args, kwargs)
    except TypeError:
        return {}  # Keras's own error is the clearest


class _Calls:
    depth = 0


def _direct_call(keras: Keras, plain: Any) -> Any:
    inherited = "__call__" not in vars(keras.Model)

    @functools.wraps(plain)
    def watched(*args: Any, **kwargs: Any) -> Any:
        model = args[0]
        call = super(keras.Model, model).__call__ if inherited else functools.partial(plain, model)
        if stage.keras_method.open or _Calls.depth:
            return call(*args[1:], **kwargs)
        with stage.watching:
            inputs = args[1] if len(args) > 1 else kwargs.get("inputs")
            told = kwargs.get("training", args[2] if len(args) > 2 else None) is True
            if not _symbolic(inputs) and loops.model_called(stage.rows(inputs), told):
                traits.note(keras, model)
        _Calls.depth += 1
        try:
            return call(*args[1:], **kwargs)
        finally:
            _Calls.depth -= 1

    vars(watched)["autograph_info__"] = None
    return watched


def _symbolic(inputs: Any) -> bool:
    """Whether the call only wires one model into another."""
    return any(
        type(each).__name__ == "KerasTensor" for each in sys.modules["tensorflow"].nest.flatten(inputs)
    )


def _add_weight(plain: Any) -> Any:
    @functools.wraps(plain)
    def watched(*args: Any, **kwargs: Any) -> Any:
        if progress.phase is None and not progress.steps:
            stage.enter("setup", "Keras")
        return plain(*args, **kwargs)

    vars(watched)["autograph_info__"] = None
    return watched
