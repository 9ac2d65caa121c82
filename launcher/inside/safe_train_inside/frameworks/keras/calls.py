"""A call of a model in eager code, which does not train. If it runs out of memory, the model is traced.

A traced call frees each output as soon as it can, and is computed in slices if it must be.
"""

import weakref
from typing import Any, Dict, List, Optional

from ... import events
from ...protocol import Applied, JobConfig, Offer, keeps
from ...rescue import handlers, loop
from ..tensorflow import Adapter
from ..tensorflow.failures import is_out_of_memory
from ..tensorflow.graph.program import READS
from ..tensorflow.interception import Call
from ..tensorflow.library import is_array, tf, version
from ..tensorflow.rescue.step import EVALUATED, INFERENCE_SLICES, release
from .interception import Interception
from .library import Keras, layers_of
from .observer import is_told_to_train

_PLAIN = (bool, int, float, str)
_UNVERIFIED = (
    " The model's own Python code then ran only once for all such calls, and its random numbers may differ."
)


class _Traced:
    """What is kept for a model that has run out of memory."""

    def __init__(self, fewest_values: int) -> None:
        self.fewest_values = fewest_values  # smaller inputs go on as written
        self.functions: Dict[Any, Any] = {}


class DirectCalls:
    def __init__(
        self, job_config: JobConfig, keras: Keras, interception: Interception, adapter: Adapter
    ) -> None:
        self._job_config, self._keras, self._adapter = job_config, keras, adapter
        self._is_on = INFERENCE_SLICES in job_config.settings
        self._traced: weakref.WeakKeyDictionary[Any, _Traced] = weakref.WeakKeyDictionary()
        if job_config.allows(INFERENCE_SLICES):
            interception.model_called.subscribe(self._called)

    def _called(self, call: Call) -> Any:
        if (
            self._adapter.interception.tapes
            or is_told_to_train(call)
            or not tf.executing_eagerly()
            or version() < (2, 2)
        ):
            return call.proceed()
        model, arrays = call.args[0], list(filter(is_array, tf.nest.flatten((call.args[1:], call.kwargs))))
        # A tensor that carries a mask would lose it.
        if not arrays or not all(
            hasattr(each, "__array__") and not getattr(each, "__dict__", None) for each in arrays
        ):
            return call.proceed()
        size = sum(tf.TensorShape(each.shape).num_elements() or 0 for each in arrays)
        if (self._is_on and model.built) or (
            model in self._traced and size >= self._traced[model].fewest_values
        ):
            traced = self._prepared(call, size, self._job_config.fidelity)
            if traced:
                return traced()
        with self._adapter.failures.held_back() as failures:
            try:
                return call.proceed()
            except Exception as error:
                if not is_out_of_memory(error) or handlers.job_catches(self._job_config, error):
                    raise
                release(error)
                traced = self._prepared(call, size, self._job_config.in_place_fidelity, has_failed=True)
                if not traced:
                    raise
            failures.clear()
        return traced()

    def _prepared(self, call: Call, size: int, least: str, has_failed: bool = False) -> Any:
        """The traced call, ready to run. None if it cannot be had."""
        model, layers = call.args[0], layers_of(call.args[0])
        leaves = tf.nest.flatten((call.args[1:], call.kwargs))
        # A trace holds the values that the layers had, so it serves only as long as they have them.
        values = [each for layer in layers for name, each in vars(layer).items() if not name.startswith("_")]
        key = tuple(
            each
            if type(each) in _PLAIN
            else (str(each.shape), str(each.dtype))
            if is_array(each)
            else id(each)
            for each in [*leaves, *values]
        )
        known = self._traced.get(model) or _Traced(size // 2)
        function = known.functions.get(key)
        if function is None:
            is_plain = all(map(self._keras.is_plain, layers))
            with events.tolerated("safe-train could not trace this model"):
                function = _trace(call, leaves) if is_plain or keeps("unverified", least) else None
            refusal = (
                "the model adds a loss of its own"
                if function and any(not hasattr(each, "numpy") for each in model.losses)
                else ""
            )
            has_state = function and any(
                op.op_def.is_stateful and op.type not in READS for op in function.graph.get_operations()
            )
            fidelity = "exact" if is_plain and not has_state else "unverified"
            self._adapter.functions.offer(Offer(remedy=INFERENCE_SLICES, refusal=refusal, fidelity=fidelity))
            if not function or refusal or not keeps(fidelity, least):
                return None
            if not known.functions:
                say = (
                    EVALUATED
                    if fidelity == "exact"
                    else "The evaluation was computed in slices." + _UNVERIFIED
                )
                event = Applied(remedy=INFERENCE_SLICES, fidelity=fidelity, phase="evaluation", say=say)
                (loop.report if has_failed else events.send)(event)
            self._traced[model], known.functions[key] = known, function
        return lambda: _outputs(*function(*map(tf.convert_to_tensor, filter(is_array, leaves))))


def _trace(call: Call, leaves: List[Any]) -> Any:
    """The function also returns what Keras attaches to its outputs: their masks and logits."""

    def model_call(*arrays: Any) -> Any:
        given = iter(arrays)
        args, kwargs = tf.nest.pack_sequence_as(
            (call.args[1:], call.kwargs), [next(given) if is_array(each) else each for each in leaves]
        )
        outputs = call.args[0](*args, **kwargs)
        attached = [getattr(each, "__dict__", {}).items() for each in tf.nest.flatten(outputs)]
        return outputs, [{name: value for name, value in each if tf.is_tensor(value)} for each in attached]

    specs = [tf.TensorSpec(each.shape, each.dtype) for each in leaves if is_array(each)]
    return tf.function(model_call).get_concrete_function(*specs)


def _outputs(outputs: Any, attached: List[Dict[str, Any]]) -> Optional[Any]:
    for output, attributes in zip(tf.nest.flatten(outputs), attached):
        for name, value in attributes.items():
            setattr(output, name, value)
    return outputs
