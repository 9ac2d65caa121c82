"""What rules a split out before the model has been tried."""

from typing import Any, List

from ..library import Keras, tf

NO_COMMON_AXIS = "its inputs have no common batch axis"
_GRADIENT_METHODS = ("minimize", "compute_gradients", "_compute_gradients", "_get_gradients")


class Declined(Exception):
    """The step must run as written. The message says why."""


def brief(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return f"{type(error).__name__}: {lines[0][:120]}" if lines else type(error).__name__


def has_steps(keras: Keras) -> bool:
    if keras.is_3:
        return bool(keras.module("backend").backend() == "tensorflow")
    return hasattr(keras.Model, "train_step")


def overrides(keras: Keras, model: Any, name: str) -> bool:
    own = getattr(keras.Model, name, None)
    return name in vars(model) or getattr(type(model), name, None) is not own


def layers_of(model: Any) -> List[Any]:
    return list(model._flatten_layers() if hasattr(model, "_flatten_layers") else model.submodules)


def check_step(keras: Keras, model: Any, kind: str) -> None:
    if not has_steps(keras):
        if keras.is_3:
            raise Declined(f"Keras runs on {keras.module('backend').backend()}, not on TensorFlow")
        raise Declined("this Keras is older than that of TensorFlow 2.2")
    if overrides(keras, model, f"{kind}_step"):
        raise Declined(f"the model has its own {kind}_step")
    strategy = type(model.distribute_strategy).__name__
    if not strategy.startswith("_DefaultDistributionStrategy"):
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
