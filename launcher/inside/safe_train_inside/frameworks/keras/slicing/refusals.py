"""What rules a split out before the model has been tried."""

from typing import Any, List

from .. import journal
from ..library import Keras, layers_of, overrides, tf

NO_COMMON_AXIS = "its inputs have no common batch axis"
_GRADIENT_METHODS = ("minimize", "compute_gradients", "_compute_gradients", "_get_gradients")


class Declined(Exception):
    """The step must run as written. The message says why."""


def brief(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return f"{type(error).__name__}: {lines[0][:120]}" if lines else type(error).__name__


def decline(remedy: str, kind: str, error: Exception) -> None:
    """The work then runs whole, unless it has just failed that way."""
    is_known = isinstance(error, Declined)
    journal.declined(
        remedy, kind, str(error) if is_known else f"it failed on a part of the batch ({brief(error)})"
    )
    if journal.is_trying():
        raise error


def of_library(keras: Keras) -> str:
    if not keras.on_tensorflow:
        return f"Keras runs on {keras.module('backend').backend()}, not on TensorFlow"
    return "" if hasattr(keras.Model, "train_step") else "this Keras is older than that of TensorFlow 2.2"


def batch_norms(model: Any) -> List[Any]:
    return [
        layer
        for layer in layers_of(model)
        if any("BatchNormalization" in each.__name__ for each in type(layer).__mro__) and layer.trainable
    ]


def fewest_rows(model: Any, kind: str) -> int:
    """BatchNormalization of one vector by itself leaves nothing of it."""
    norms = batch_norms(model) if kind == "train" else []
    return 2 if any(getattr(each.input_spec, "ndim", None) in (None, 2) for each in norms) else 1


def check_step(keras: Keras, model: Any, kind: str) -> None:
    if overrides(keras, model, f"{kind}_step"):
        raise Declined(f"the model has its own {kind}_step")
    strategy = type(model.distribute_strategy).__name__
    if not strategy.startswith(("_DefaultDistributionStrategy", "MirroredStrategy", "OneDeviceStrategy")):
        raise Declined(f"it runs under {strategy}")


def check_model(keras: Keras, model: Any, kind: str) -> None:
    for layer in layers_of(model):
        # In tf.keras 2 a model is stateful if one of its layers is.
        if not isinstance(layer, keras.Model) and getattr(layer, "stateful", False):
            raise Declined(f"the layer {layer.name} keeps a state for each row of the batch")
    if kind != "train":
        return
    optimizer = model.optimizer
    for each in (optimizer, getattr(optimizer, "inner_optimizer", optimizer)):
        if any(not keras.owns(getattr(type(each), name, keras.Model)) for name in _GRADIENT_METHODS):
            raise Declined(f"the optimizer {type(each).__name__} computes gradients its own way")
    if keras.is_3 and any(
        getattr(weight, "overwrite_with_gradient", False) for weight in model.trainable_weights
    ):
        raise Declined("it trains in float8")
    clips = getattr(optimizer, "clipnorm", None) or getattr(optimizer, "clipvalue", None)
    if clips and tf.version.VERSION.startswith(("2.2.", "2.3.")):
        raise Declined("before TensorFlow 2.4, each slice's gradient would be clipped")
