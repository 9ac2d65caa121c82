"""`recompute` outside a `tf.function`, with no graph to rewrite. It is on from the start or not at all.

1. Keras's own layers run unrecorded, and each leaves a recipe on the tape in place of its activations.
2. The script's Python runs once. Whatever it computes between two layers is kept, as it would have been.
3. A recipe runs its layer with the weights, statistics and attributes that it had, so none advances twice.
"""

import collections
import contextlib
import functools
import sys
import threading
import weakref
from typing import Any, Dict, Iterator, List, Optional, Tuple

from ... import events
from ...features import install_feature
from ...protocol import Applied, JobConfig, Offer
from ..tensorflow import Adapter
from ..tensorflow.interception import Call, Point
from ..tensorflow.library import tf, unconverted
from ..tensorflow.rescue import variables
from ..tensorflow.rescue.step import RECOMPUTE, RECOMPUTED
from . import private
from .interception import Interception
from .library import Keras, layers_of

_TITLE = "Recomputing in eager code"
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


class _MustBeRecorded(Exception):
    pass


class _Thread(threading.local):
    forward: "Optional[_Forward]" = None
    uses: Dict[int, int] = {}  # by the layers that have yet to run, of each output in a functional model


class EagerRecompute:
    def __init__(
        self, job_config: JobConfig, keras: Keras, interception: Interception, adapter: Adapter
    ) -> None:
        self._keras, self._adapter, self._thread = keras, adapter, _Thread()
        self._helps: weakref.WeakKeyDictionary[Any, bool] = weakref.WeakKeyDictionary()
        self._redone: List[_Recipe] = []  # those that hold their activations again
        names = private.FUNCTIONAL if keras.is_3 else ()
        self._is_on = RECOMPUTE in job_config.settings and install_feature(_TITLE, names, self._install)
        interception.model_called.subscribe(self._model_called)

    def _install(self) -> None:
        points = [(self._layer_called, self._keras.Layer, "__call__")]
        if self._keras.is_3:
            function, arguments = (
                sys.modules["keras.src.ops.function"],
                sys.modules["keras.src.ops.symbolic_arguments"],
            )
            points.append((self._functional_run, function.Function, "_run_through_graph"))
            points.append((self._inputs_filled, arguments.SymbolicArguments, "fill_in"))
        for subscriber, owner, name in points:
            point = Point()
            point.subscribe(subscriber)
            point.intercept(owner, name, _TITLE)
        self._adapter.interception.gradient.subscribe(self._gradient)

    def _model_called(self, call: Call) -> Any:
        model = call.args[0]
        if not (self._adapter.interception.tapes and tf.executing_eagerly()):
            return call.proceed()
        if model not in self._helps:
            self._helps[model] = False
            with events.tolerated("safe-train cannot recompute this model's activations"):
                self._consider(model)
        self._thread.forward = (
            _Forward(self._adapter, self._redone) if self._is_on and self._helps[model] else None
        )
        try:
            return call.proceed()
        finally:
            self._thread.forward = None

    def _consider(self, model: Any) -> None:
        is_possible = hasattr(tf, "distribute") and not tf.distribute.has_strategy()
        self._helps[model] = is_possible and sum(map(self._can_repeat, layers_of(model))) >= _FEWEST_LAYERS
        refusal = (
            ""
            if any(self._helps.values())
            else "outside a tf.function, only Keras's own layers can be run twice"
        )
        self._adapter.functions.offer(Offer(remedy=RECOMPUTE, refusal=refusal))
        if self._is_on and self._helps[model]:
            events.send(Applied(remedy=RECOMPUTE, phase="training", say=RECOMPUTED))

    def _can_repeat(self, layer: Any) -> bool:
        names = " ".join(each.__name__ for each in type(layer).__mro__)
        is_single = (
            self._keras.is_plain(layer)
            and "preprocessing" not in type(layer).__module__
            and len(layers_of(layer)) == 1
        )
        return (
            is_single and not layer.activity_regularizer and not any(word in names for word in _UNREPEATABLE)
        )

    def _layer_called(self, call: Call) -> Any:
        layer, forward = call.args[0], self._thread.forward
        if not (forward and tf.executing_eagerly() and self._can_repeat(layer)):
            return call.proceed()
        own = layer.call  # it gets the mask and `training` as arguments, wherever they came from
        vars(layer)["call"] = unconverted(
            functools.wraps(own)(lambda *args, **kwargs: forward.run(layer, own, args, kwargs))
        )
        try:
            return call.proceed()
        finally:
            del vars(layer)["call"]

    def _gradient(self, call: Call) -> Any:
        earlier, forward = len(self._redone), self._thread.forward
        self._thread.forward = None  # a recipe makes a pass of its own, inside the script's
        try:
            return call.proceed()
        finally:
            self._thread.forward = forward
            while len(self._redone) > earlier:
                self._redone.pop().release()

    def _functional_run(self, call: Call) -> Any:
        model, outer = call.args[0], self._thread.uses
        nodes = (
            [node for level in model._nodes_by_depth.values() for node in level]
            if self._thread.forward
            else []
        )
        needed = [each for node in nodes for each in node.input_tensors]
        self._thread.uses = collections.Counter(map(id, [*needed, *model.outputs] if nodes else ()))
        try:
            return call.proceed()
        finally:
            self._thread.uses = outer

    def _inputs_filled(self, call: Call) -> Any:
        """Each output is let go once the last layer that needs it has been given it."""
        filled, uses = call.proceed(), self._thread.uses
        for key in filter(uses.__contains__, map(id, call.args[0].keras_tensors)):
            uses[key] -= 1
            if not uses[key]:
                call.args[1][key] = None  # Keras skips a layer whose input's key is missing
        return filled


class _Forward:
    """Decides as it goes which outputs to keep: about as many segments as there are layers in each."""

    def __init__(self, adapter: Adapter, redone: "List[_Recipe]") -> None:
        self._tapes, self._redone = adapter.interception.tapes, redone
        self._makers: Dict[int, Tuple[Any, _Recipe]] = {}  # by the id of the tensor that each made
        self._bytes = 0

    def _maker(self, value: Any) -> Any:
        tensor, recipe = self._makers.get(id(value), (lambda: None, None))
        return recipe if recipe and tensor() is value else value

    def run(self, layer: Any, call: Any, args: Any, kwargs: Any) -> Any:
        leaves = tf.nest.flatten((args, kwargs))
        recipe = _Recipe(layer, (args, kwargs), list(map(self._maker, leaves)), self._redone)
        tapes = self._tapes[:]  # before TensorFlow 2.2, a further one finds the variables for custom_gradient

        def unrecorded(*inputs: Any) -> Any:
            with _paused(tapes):
                output = call(*args, **kwargs)
            # Cross entropy uses the logits that an output carries, which must then be on the tape.
            if not _is_float(output) or vars(output) or any(output is each for each in inputs):
                raise _MustBeRecorded
            return output, recipe.gradients

        try:
            output = tf.custom_gradient(unrecorded)(*filter(_is_float, leaves))
        except _MustBeRecorded:
            recipe.put_back()
            return call(*args, **kwargs)
        size = output.shape.num_elements() * output.dtype.size
        self._bytes += size
        recipe.bytes += size
        if recipe.bytes**2 <= 2 * self._bytes * size:
            self._makers[id(output)] = weakref.ref(output), recipe
        return output


@contextlib.contextmanager
def _paused(tapes: List[Any]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for tape in tapes:
            with contextlib.suppress(ValueError):  # the script has paused it
                stack.enter_context(tape.stop_recording())
        yield


class _Recipe:
    """One call of a layer. Of its inputs it keeps only those that no earlier recipe can make again."""

    def __init__(self, layer: Any, arguments: Any, leaves: List[Any], redone: "List[_Recipe]") -> None:
        self._layer, self._leaves, self._redone = layer, leaves, redone
        self._form = tf.nest.map_structure(lambda _: None, arguments)
        self._attributes = {name: each for name, each in vars(layer).items() if name != "call"}
        self._values = [(each.handle, variables.read(each.handle)) for each in layer.weights]
        self.bytes: int = max([each.bytes for each in leaves if isinstance(each, _Recipe)], default=0)
        self._again: Optional[Tuple[Any, List[Any], Any]] = None

    def gradients(self, upstream: Any, variables: Any = None) -> Any:
        tape, inputs, output = self._redo()
        self.release()
        found = tape.gradient(output, (inputs, list(variables or ())), tf.convert_to_tensor(upstream))
        return found if variables else found[0]

    def release(self) -> None:
        self._again = None

    def put_back(self) -> None:
        for handle, value in self._values:
            variables.assign(handle, value)

    def _redo(self) -> Tuple[Any, List[Any], Any]:
        if self._again is None:
            leaves = [each._redo()[2] if isinstance(each, _Recipe) else each for each in self._leaves]
            # One tensor may be two of the inputs, and each needs its own gradient.
            leaves = [tf.identity(each) if _is_float(each) else each for each in leaves]
            inputs = list(filter(_is_float, leaves))
            now = _Recipe(self._layer, (), [], [])
            self._become()
            try:
                with tf.GradientTape() as tape:
                    tape.watch(inputs)
                    # TensorFlow never frees a gradient that it returns for two sources, as an Add's would be.
                    leaves = [tf.reshape(each, each.shape) if _is_float(each) else each for each in leaves]
                    args, kwargs = tf.nest.pack_sequence_as(self._form, leaves)
                    self._again = tape, inputs, self._layer(*args, **kwargs)
            finally:
                now._become()
            self._redone.append(self)
        return self._again

    def _become(self) -> None:
        self.put_back()
        vars(self._layer).update(self._attributes)


def _is_float(value: Any) -> bool:
    return isinstance(value, tf.Tensor) and value.dtype.is_floating
