"""`predict` keeps and joins its outputs on the card. If they fill it, they move to the host."""

import sys
from typing import Any, Optional

from ...protocol import Applied, JobConfig
from ...rescue import handlers, loop
from ..tensorflow import Adapter
from ..tensorflow.failures import is_out_of_memory
from ..tensorflow.interception import Call, Point
from ..tensorflow.library import np, tf
from ..tensorflow.rescue.step import INFERENCE_SLICES
from .interception import Interception
from .library import Keras

_TITLE = "Gathering predictions on the host"


class Predictions:
    def __init__(
        self, job_config: JobConfig, keras: Keras, interception: Interception, adapter: Adapter
    ) -> None:
        self._job_config, self._keras, self._adapter = job_config, keras, adapter
        self._is_on = INFERENCE_SLICES in job_config.settings
        module = sys.modules[keras.Model.predict.__module__]
        joiners = [name for name in ("potentially_ragged_concat", "concat") if hasattr(module, name)]
        if not joiners or not job_config.allows(INFERENCE_SLICES):
            return
        joining, converting = Point(), Point()
        joining.subscribe(self._join)
        joining.intercept(module, joiners[0], _TITLE)
        if hasattr(module, "convert_to_np_if_not_ragged"):
            converting.subscribe(
                lambda call: call.args[0] if type(call.args[0]) is np.ndarray else call.proceed()
            )
            converting.intercept(module, "convert_to_np_if_not_ragged", _TITLE)
        interception.method.subscribe(self._method)
        interception.callbacks.subscribe(self._callbacks)

    def _method(self, call: Call) -> Any:
        if call.name != "predict":
            return call.proceed()
        functions = self._adapter.functions
        outer, functions.free_outputs = functions.free_outputs, self._move_to_host
        try:
            return call.proceed()
        finally:
            functions.free_outputs = outer

    def _callbacks(self, call: Call) -> Any:
        if self._is_on and call.name == "on_predict_batch_begin":
            self._move_to_host()
        return call.proceed()

    def _move_to_host(self) -> Optional[Applied]:
        """None if there were none. Callbacks have seen them already, as the tensors that they expect."""
        frame: Any = sys._getframe()
        package = self._keras.package.__name__
        while frame and not (
            frame.f_code.co_name == "predict" and frame.f_globals["__name__"].startswith(package)
        ):
            frame = frame.f_back
        self._is_on = True
        return _event() if _move(frame and frame.f_locals.get("outputs")) else None

    def _join(self, call: Call) -> Any:
        pieces = call.args[0]
        if type(pieces[0]) is not np.ndarray:
            with self._adapter.failures.held_back() as failures:
                try:
                    return call.proceed()
                except Exception as error:
                    can_move = is_out_of_memory(error) and _is_dense(pieces[0])
                    if not can_move or handlers.job_catches(self._job_config, error):
                        raise
                failures.clear()
            loop.report(_event())
        arrays = [np.asarray(each) for each in pieces]
        if len({each.shape[1:] for each in arrays}) == 1 and arrays[0].ndim:
            return np.concatenate(arrays)
        with tf.device("CPU:0"):
            return call.plain([tf.constant(each) for each in arrays], *call.args[1:], **call.kwargs)


def _event() -> Applied:
    say = "The predictions were gathered in the computer's own memory, and not on the card."
    return Applied(remedy=INFERENCE_SLICES, phase="evaluation", say=say)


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
