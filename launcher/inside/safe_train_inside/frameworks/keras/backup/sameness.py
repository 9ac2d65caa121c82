"""What going on from a backup would mean for the experiment."""

from typing import Any, Dict, Iterator, List, NamedTuple, Optional

from ...tensorflow.observer.stage import rows
from ..library import Keras, tf
from ..observer import sizes, traits
from . import identity

# Stages of a tf.data pipeline that give the same elements every time.
_ORDERLY = ("Tensor", "TensorSlice", "Range", "Zip", "Batch", "Repeat", "Take", "Skip", "Cache", "Prefetch")


class Call(NamedTuple):
    keras: Keras
    model: Any
    arguments: Dict[str, Any]
    callbacks: List[Any]


class Doubt(NamedTuple):
    fidelity: str
    reason: str  # the end of a sentence
    harmful: bool = False  # enough to start afresh, unless the ladder asks for a resume


def facts(call: Call) -> Dict[str, Any]:
    """What must be alike in both attempts. It is taken before the fit, which may shuffle in place."""
    return {"examples": identity.of_examples(call.arguments.get("x")), "batch": sizes.of_call(call.arguments)}


def own_callbacks(call: Call) -> List[Any]:
    return [
        each for each in call.callbacks if not call.keras.owns(type(each)) or "Lambda" in type(each).__name__
    ]


def unseen(call: Call, now: Dict[str, Any]) -> Iterator[Doubt]:
    """What no backup of this fit could vouch for."""
    optimizers = [
        name
        for name, value in vars(call.model).items()
        if hasattr(value, "apply_gradients") and value is not call.model.optimizer
    ]
    if optimizers:
        yield Doubt(
            "unverified", f"the state of the model's `{optimizers[0]}` is not backed up", harmful=True
        )
    if not call.keras.is_3 and getattr(call.model, "stateful", False):
        yield Doubt("unverified", "the states of its recurrent layers are not backed up", harmful=True)
    for callback in own_callbacks(call)[:1]:
        yield Doubt(
            "unverified", f"the callback {type(callback).__name__} may remember more than was backed up"
        )
    if now["examples"] is None:
        yield Doubt("unverified", "safe-train cannot see whether the data was split as before")


def doubts(call: Call, now: Dict[str, Any], then: Dict[str, Any]) -> Iterator[Doubt]:
    if then.get("examples", now["examples"]) != now["examples"]:
        yield Doubt("unverified", "its data is not the same, or not in the same order", harmful=True)
    for name in then.get("forgotten", ())[:1]:
        yield Doubt("unverified", f"{name} could not be backed up", harmful=True)
    yield from unseen(call, now)
    if then["finished"]:
        return
    if then.get("batch", now["batch"]) != now["batch"]:
        yield Doubt("unverified", "its earlier epochs had another batch size")
    reason = draws(call)
    if reason:
        yield Doubt("equivalent", reason)


def draws(call: Call) -> str:
    """Why an epoch depends on random draws, or on epochs before it, that a backup does not hold."""
    source, steps = call.arguments.get("x"), call.arguments.get("steps_per_epoch")
    if hasattr(source, "element_spec"):
        in_order = _is_orderly(source) and (not steps or is_endless(source))
    else:
        in_order = rows(source) is not None and not steps and call.arguments.get("shuffle", True) is False
    if not in_order:
        return "the data may come in another order than in an unbroken run"
    random: Optional[bool] = traits.is_random(call.keras, call.model)
    # Keras 3 keeps its own layers' seeds among the model's variables.
    if random is None or (random and not call.keras.is_3):
        return "the model may make other random draws than in an unbroken run"
    return ""


def is_endless(source: Any) -> bool:
    if not hasattr(source, "_variant_tensor") or not tf.executing_eagerly():
        return False
    return bool(tf.data.experimental.cardinality(source) == tf.data.experimental.INFINITE_CARDINALITY)


def _is_orderly(dataset: Any) -> bool:
    name = type(dataset).__name__.strip("_").replace("Dataset", "")
    return name in _ORDERLY and all(map(_is_orderly, dataset._inputs()))
