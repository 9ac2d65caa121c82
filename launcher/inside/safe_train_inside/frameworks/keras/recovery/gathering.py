"""`predict` keeps every batch's outputs on the card and joins them there. This moves that to the host."""

import functools
import sys
from typing import Any

from ....imports import after_import
from ....patching import patch
from ....protocol import Applied
from .. import chosen
from ..journal import INFERENCE_SLICES
from ..library import Keras, is_out_of_memory, np, tf, unconverted
from . import retry


def hook(keras: Keras) -> None:
    name = "backend.tensorflow.trainer" if keras.is_3 else "engine.training"
    after_import(f"{keras.package}.{name}", _hook_joining)


def _hook_joining(module: Any) -> None:
    name = "potentially_ragged_concat" if hasattr(module, "potentially_ragged_concat") else "concat"
    patch(module, name, _joining, "recovery")
    if hasattr(module, "convert_to_np_if_not_ragged"):
        patch(module, "convert_to_np_if_not_ragged", _passing_arrays, "recovery")


def is_allowed() -> bool:
    return bool(chosen.allowed(INFERENCE_SLICES) or chosen.job_config.settings.get(INFERENCE_SLICES))


def note() -> Applied:
    say = "The predictions were gathered in the host's memory."
    return Applied(remedy=INFERENCE_SLICES, phase="evaluation", say=say)


def move_to_host(keras: Keras) -> bool:
    """Returns whether there were any. Callbacks have seen them already, as the tensors that they expect."""
    frame: Any = sys._getframe(1)
    while frame and not (
        frame.f_code.co_name == "predict" and frame.f_globals["__name__"].startswith(keras.package)
    ):
        frame = frame.f_back
    return _move(frame and frame.f_locals.get("outputs"))


def _move(outputs: Any) -> bool:
    if isinstance(outputs, list) and outputs and _is_dense(outputs[-1]):
        at = len(outputs)
        while at and _is_dense(outputs[at - 1]):
            at -= 1
            outputs[at] = outputs[at].numpy()
        return True
    is_nested = isinstance(outputs, (list, tuple)) and outputs and tf.nest.is_nested(outputs[-1])
    parts = outputs.values() if isinstance(outputs, dict) else outputs if is_nested else ()
    return sum(map(_move, parts)) > 0


def _is_dense(value: Any) -> bool:
    return isinstance(value, tf.Tensor) and hasattr(value, "numpy")


def _joining(plain: Any) -> Any:
    @unconverted
    @functools.wraps(plain)
    def join(pieces: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(pieces[0], np.ndarray):
            try:
                return plain(pieces, *args, **kwargs)
            except Exception as error:
                from ....rescue.handlers import job_catches

                if not (is_out_of_memory(error) and is_allowed() and _is_dense(pieces[0])) or job_catches(
                    chosen.job_config, error
                ):
                    raise
            retry.report([note()])
        arrays = [np.asarray(each) for each in pieces]
        if len({each.shape[1:] for each in arrays}) > 1 or not arrays[0].ndim:
            with tf.device("CPU:0"):
                return plain([tf.constant(each) for each in arrays], *args, **kwargs)
        return np.concatenate(arrays)

    return join


def _passing_arrays(plain: Any) -> Any:
    return lambda value: value if isinstance(value, np.ndarray) else plain(value)
