"""Recomputation outside a `tf.function`, where there is no graph to rewire.

Keras's own layers run unrecorded, and each leaves a recipe on the tape in place of its activations.
The script's Python runs once. Whatever it computes between two layers is kept, as it would have been.
"""

import contextlib
import sys
from typing import Any, Dict, Iterator, List, Optional, Sequence, Tuple

from ..library import Keras, layers_of, tapes, tf, unconverted
from ..shadows import shadowed
from .functional import outputs_let_go

# Layers that may draw numbers, run the script's code, or have sparse gradients.
_UNREPEATABLE = (
    "Dropout",
    "Noise",
    "Rand",
    "Lambda",
    "OpLayer",
    "Attention",
    "RNN",
    "Cell",
    "Embedding",
    "Input",
)
_FEWEST_LAYERS = 4

_redone: List["_Call"] = []  # those that hold their activations again


def helps(keras: Keras, model: Any) -> bool:
    if tf.distribute.has_strategy() or hasattr(model.call, "python_function"):
        return False
    return sum(_can_repeat(keras, layer) for layer in layers_of(model)) >= _FEWEST_LAYERS


def _can_repeat(keras: Keras, layer: Any) -> bool:
    kind = type(layer)
    if not keras.owns(kind) or isinstance(layer, keras.Model) or "call" in vars(layer):
        return False
    if any(word in each.__name__ for each in kind.__mro__ for word in _UNREPEATABLE):
        return False
    activation = getattr(layer, "activation", None) or kind
    is_known = keras.owns(activation) or str(getattr(activation, "__module__", "")).startswith("tensorflow.")
    return (
        is_known
        and "preprocessing" not in kind.__module__
        and all(each is layer for each in layers_of(layer))
    )


@contextlib.contextmanager
def recomputing(keras: Keras) -> Iterator[None]:
    owner = keras.layer_class
    plain, forward = owner.__call__, _Forward(keras)

    @unconverted
    def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
        if not (tf.executing_eagerly() and tapes().could_possibly_record() and _can_repeat(keras, layer)):
            return plain(layer, *args, **kwargs)
        own = layer.call
        with shadowed(layer, "call", unconverted(lambda *a, **k: forward.run(layer, own, a, k))):
            return plain(layer, *args, **kwargs)

    with shadowed(owner, "__call__", call), outputs_let_go(keras):
        yield


@contextlib.contextmanager
def backward_pass() -> Iterator[None]:
    earlier = len(_redone)  # a recipe makes a pass of its own, inside the script's
    try:
        yield
    finally:
        while len(_redone) > earlier:
            _redone.pop().release()


class _Forward:
    """Decides as it goes which outputs to keep: about as many segments as there are layers in each."""

    def __init__(self, keras: Keras) -> None:
        self._keras = keras
        self._makers: Dict[int, _Call] = {}  # by the number of the tensor that each made
        self._bytes = 0

    def run(self, layer: Any, call: Any, args: Sequence[Any], kwargs: Dict[str, Any]) -> Any:
        recipe = _Call(self._keras, layer, call, (args, kwargs), self._makers)
        with tapes().stop_recording():
            output = call(*args, **kwargs)
        inputs = [each for each in tf.nest.flatten((args, kwargs)) if _is_float(each)]
        # Cross entropy goes around an output to its logits, which must then be on the tape.
        if (
            not _is_float(output)
            or hasattr(output, "_keras_logits")
            or any(output is each for each in inputs)
        ):
            recipe.put_back()
            return call(*args, **kwargs)
        size = output.shape.num_elements() * output.dtype.size
        self._bytes += size
        recipe.bytes += size
        if recipe.bytes**2 <= 2 * self._bytes * size:
            self._makers[output._id] = recipe
        weights = [value for variable, value in recipe.values if variable.dtype.is_floating]
        tapes().record_operation("Recomputed", [output], inputs + weights, recipe.gradients)
        return output


class _Call:
    """One call of a layer. Of its inputs it keeps only those that no earlier call can make again."""

    def __init__(
        self, keras: Keras, layer: Any, call: Any, arguments: Any, makers: Dict[int, "_Call"]
    ) -> None:
        self._call, self._casting = call, _casting(keras, layer)
        self._form = tf.nest.map_structure(lambda _: None, arguments)
        self._leaves = [
            makers.get(each._id, each) if _is_float(each) else each for each in tf.nest.flatten(arguments)
        ]
        self.bytes: int = max([each.bytes for each in self._leaves if isinstance(each, _Call)], default=0)
        # A read shares the variable's memory, until an update replaces that.
        self.values = [(each, each.read_value()) for each in map(_variable, layer.weights)]
        self._again: Optional[Tuple[Any, List[Any], Any]] = None

    def gradients(self, upstream: Any) -> Any:
        tape, sources, output = self._redo()
        self.release()
        return tape.gradient(output, sources, tf.convert_to_tensor(upstream))

    def release(self) -> None:
        self._again = None

    def put_back(self) -> None:
        for variable, value in self.values:
            variable.assign(value, read_value=False)

    def _redo(self) -> Tuple[Any, List[Any], Any]:
        """With the weights and statistics that it had, so that none advances twice."""
        if self._again is None:
            leaves = [each._redo()[2] if isinstance(each, _Call) else each for each in self._leaves]
            # One tensor may be two of the inputs, and each needs its own gradient.
            leaves = [tf.identity(each) if _is_float(each) else each for each in leaves]
            sources = [each for each in leaves if _is_float(each)]
            sources += [variable for variable, _ in self.values if variable.dtype.is_floating]
            with tapes().stop_recording():
                now = [(each, each.read_value()) for each, _ in self.values]
                self.put_back()
            try:
                with tf.GradientTape() as tape, self._casting():
                    tape.watch(sources)
                    # TensorFlow never frees a gradient that it returns for two sources, as an Add's would be.
                    leaves = [tf.reshape(each, each.shape) if _is_float(each) else each for each in leaves]
                    args, kwargs = tf.nest.pack_sequence_as(self._form, leaves)
                    self._again = tape, sources, self._call(*args, **kwargs)
            finally:
                for variable, value in now:
                    variable.assign(value, read_value=False)
            _redone.append(self)
        return self._again


def _is_float(value: Any) -> bool:
    return isinstance(value, tf.Tensor) and value.dtype.is_floating


def _variable(weight: Any) -> Any:
    return getattr(weight, "_variable", weight) if isinstance(weight, tf.Variable) else weight._value


def _casting(keras: Keras, layer: Any) -> Any:
    """Under mixed precision, Keras casts a layer's weights for as long as the layer is being called."""
    if keras.is_3:
        common = keras.module("backend.common")
        scope = common.get_autocast_scope()
        return lambda: common.AutocastScope(scope and scope.dtype)
    casts = sys.modules.get(f"{keras.package}.mixed_precision.autocast_variable")
    return (
        (lambda: casts.enable_auto_cast_variables(layer._compute_dtype_object))
        if casts
        else contextlib.ExitStack
    )
