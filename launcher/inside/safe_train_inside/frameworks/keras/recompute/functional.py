"""Keras 3 holds every layer's output until a functional model returns, so recomputing would save nothing."""

import collections
import contextlib
import threading
from typing import Any, Dict, Iterator

from ..library import Keras, unconverted
from ..shadows import shadowed


@contextlib.contextmanager
def outputs_let_go(keras: Keras) -> Iterator[None]:
    """Each is dropped once the last layer that needs it has been given it."""
    if not keras.is_3:
        yield
        return
    function = keras.module("ops.function").Function
    arguments = keras.module("ops.symbolic_arguments").SymbolicArguments
    plain_run, plain_fill, thread = function._run_through_graph, arguments.fill_in, threading.local()

    @unconverted
    def run(model: Any, *args: Any, **kwargs: Any) -> Any:
        nodes = [node for level in model._nodes_by_depth.values() for node in level]
        needed = [*model.outputs, *(each for node in nodes for each in node.input_tensors)]
        with shadowed(thread, "uses", collections.Counter(map(id, needed))):
            return plain_run(model, *args, **kwargs)

    @unconverted
    def fill_in(given: Any, tensors: Dict[int, Any]) -> Any:
        filled, uses = plain_fill(given, tensors), getattr(thread, "uses", {})
        for key in filter(uses.__contains__, map(id, given.keras_tensors)):
            uses[key] -= 1
            if not uses[key]:
                tensors[key] = None  # Keras skips a layer whose input's key is missing
        return filled

    with shadowed(function, "_run_through_graph", run), shadowed(arguments, "fill_in", fill_in):
        yield
