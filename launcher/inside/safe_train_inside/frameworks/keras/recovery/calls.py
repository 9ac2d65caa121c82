"""The outermost call of a model. One that does not train can be run in pieces, whoever makes it."""

import functools
import sys
import weakref
from typing import Any, Callable, Dict, Optional, Sequence

from ....patching import patch
from .. import chosen, journal, recompute
from ..chosen import Choice, Step
from ..journal import INFERENCE_SLICES, MICRO_BATCHES
from ..library import Keras, arrays_in, is_out_of_memory, tapes, tf, unconverted
from ..slicing import pieces
from . import retry

_NO_STEP = "the model is called by the script's own loop, and not by fit, evaluate or predict"
_TRACING_ONLY = ("get_concrete_function", "_get_concrete_function_garbage_collected")

# For each model that has run out of memory: the input values that a piece may have.
_fitting: "weakref.WeakKeyDictionary[Any, int]" = weakref.WeakKeyDictionary()


def hook(keras: Keras) -> None:
    patch(keras.Model, "__call__", functools.partial(_calling, keras), "recovery")


def _calling(keras: Keras, plain: Any) -> Any:
    is_inherited = "__call__" not in vars(keras.Model)

    @unconverted
    @functools.wraps(plain)
    def call(*args: Any, **kwargs: Any) -> Any:
        model = args[0]
        whole = super(keras.Model, model).__call__ if is_inherited else functools.partial(plain, model)
        if pieces.inner.depth:
            return whole(*args[1:], **kwargs)
        with pieces.inner:
            return _outermost(keras, model, whole, args[1:], kwargs)

    return call


def _outermost(keras: Keras, model: Any, whole: Any, args: Sequence[Any], kwargs: Dict[str, Any]) -> Any:
    step = chosen.running[-1] if chosen.running else None
    is_eager, is_recorded = tf.executing_eagerly(), tapes().could_possibly_record()
    if not step and (is_recorded or is_eager):
        journal.offer(MICRO_BATCHES, _NO_STEP)
    if is_recorded and is_eager:
        with recompute.eager_call(keras, model):
            return whole(*args, **kwargs)
    training = kwargs.get("training", next((each for each in args[1:] if isinstance(each, bool)), None))
    if is_recorded or not (training is None or training is False) or (step and step.kind == "train"):
        return whole(*args, **kwargs)
    split = functools.partial(pieces.run, keras, model, whole, args, kwargs)
    if step:
        return split(step)
    arrays = arrays_in((args, kwargs)) if is_eager or _is_being_run() else []
    if not arrays or any(_only_wires(each, is_eager) for each in arrays):
        return whole(*args, **kwargs)
    journal.offer(INFERENCE_SLICES)
    choice = (
        chosen.ordered("call")
        if model.built and chosen.job_config.settings.get(INFERENCE_SLICES)
        else Choice()
    )
    if not is_eager:
        return split(Step(model, "call", choice))
    return _directly(model, lambda choice: split(Step(model, "call", choice)), choice, arrays)


def _only_wires(array: Any, is_eager: bool) -> bool:
    """Whether it stands for an input while one model is built into another."""
    name = type(array).__name__
    return "KerasTensor" in name or (is_eager and name in ("Tensor", "SymbolicTensor"))


def _directly(model: Any, split: Callable[[Choice], Any], choice: Choice, arrays: Sequence[Any]) -> Any:
    if _fitting and model in _fitting:
        choice = Choice(-(-_values(arrays) // _fitting[model]), INFERENCE_SLICES, chosen.job_config.fidelity)
    try:
        return split(choice)
    except Exception as error:
        rescue = _recover(error, split, choice, arrays)
        if rescue is None:
            raise
    _fitting[model] = max(-(-_values(arrays) // rescue.choice.slices), 1)
    retry.report(rescue.applied)
    return rescue.result


def _recover(
    error: Exception, split: Callable[[Choice], Any], choice: Choice, arrays: Sequence[Any]
) -> Optional[retry.Rescue]:
    if not (is_out_of_memory(error) and chosen.allowed(INFERENCE_SLICES)):
        return None
    from ....rescue.handlers import job_catches

    if job_catches(chosen.job_config, error):
        return None
    retry.release(error)
    return retry.search(
        "call", choice, next((int(each.shape[0]) for each in arrays if len(each.shape)), 1), split
    )


def _values(arrays: Sequence[Any]) -> int:
    return sum(tf.TensorShape(each.shape).num_elements() or 0 for each in arrays)


def _is_being_run() -> bool:
    """Whether a `tf.function` is traced because it was called, and not to be saved, converted or mapped."""
    frame: Any = sys._getframe(1)
    is_called = False
    while frame:
        module, name = frame.f_globals.get("__name__", ""), frame.f_code.co_name
        if module.endswith(("polymorphic_function", "def_function")):
            if name in _TRACING_ONLY:
                return False
            is_called = is_called or name == "__call__"
        frame = frame.f_back
    return is_called
