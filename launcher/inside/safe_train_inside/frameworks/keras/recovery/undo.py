"""Takes back what a failed step has done, and tells whether the step that replaces it is the same."""

import contextlib
import sys
import threading
from typing import Any, Iterator, List, NamedTuple, Set, Tuple

from .... import events
from ..library import eager_context, tf
from ..shadows import shadowed
from ..state import Snapshot, handles_of, metric_variables, written_by

# More could cost a healthy job its host's memory.
_MOST_BYTES = 2**30


class Undo:
    """A copy of the variables, from just before a step first runs. Its trace may still make some."""

    def __init__(self, model: Any) -> None:
        self._model, self._snapshot = model, Snapshot(most_bytes=_MOST_BYTES)
        run_eagerly = (
            getattr(tf.config, "functions_run_eagerly", None) or tf.config.experimental_functions_run_eagerly
        )
        self._is_eager = model.run_eagerly or run_eagerly()
        self._is_taken = False
        self._draws = draws_so_far()
        self.function: Any = None  # the traced one that ran last

    @contextlib.contextmanager
    def covering(self) -> Iterator[None]:
        if self._is_eager:
            self._save(self._known())
            yield
            return
        owner, thread = (
            sys.modules["tensorflow.python.eager.function"].ConcreteFunction,
            threading.get_ident(),
        )
        owner = next(each for each in owner.__mro__ if "_call_flat" in vars(each))
        plain = owner._call_flat

        def call_flat(function: Any, *args: Any, **kwargs: Any) -> Any:
            if threading.get_ident() == thread and tf.executing_eagerly():
                self.function = function
                self._save(written_by(function))
            return plain(function, *args, **kwargs)

        with shadowed(owner, "_call_flat", call_flat):
            yield

    def _save(self, handles: List[Any]) -> None:
        with events.tolerated("safe-train could not keep a copy of the weights"):
            self._is_taken = False
            self._snapshot.add(handles)
            self._is_taken = True

    def restore(self) -> bool:
        """Returns whether all is as it was."""
        self._snapshot.restore()
        if self._is_eager and not all(map(self._snapshot.has, self._known(metrics=False))):
            return False
        never_ran = not self._is_eager and self.function is None
        return self._snapshot.is_whole and (self._is_taken or never_ran)

    def drew_eagerly(self) -> bool:
        return bool(self._is_eager and draws_so_far() != self._draws)

    def _known(self, metrics: bool = True) -> List[Any]:
        """What an eager step may change."""
        model = self._model
        variables = [*model.weights, *model.non_trainable_variables]
        for optimizer in (each for each in vars(model).values() if hasattr(each, "apply_gradients")):
            variables += (
                optimizer.variables if isinstance(optimizer.variables, list) else optimizer.variables()
            )
        of_metrics = {id(each): each for each in metric_variables(model)}
        variables = [each for each in variables if id(each) not in of_metrics]
        return handles_of([*variables, *(of_metrics.values() if metrics else ())])


def draws_so_far() -> Any:
    """Under `tf.random.set_seed`, each eager draw takes a seed from this generator."""
    generator = getattr(eager_context(), "_rng", None)
    return generator and generator.getstate()


class Traits(NamedTuple):
    """What a function took from Python when it was traced."""

    seeds: List[Tuple[int, int]]  # of the draws that go on from step to step, and begin anew in a new trace
    numbers: Set[float]
    variables: Set[int]


def traits_of(function: Any) -> Traits:
    graph = function.graph.as_graph_def()
    nodes = [*graph.node, *(node for each in graph.library.function for node in each.node_def)]
    seeds = [(node.attr["seed"].i, node.attr["seed2"].i) for node in nodes if "seed2" in node.attr]
    constants = [node.attr["value"].tensor for node in nodes if node.op == "Const"]
    # Whole numbers are mostly lengths, which differ between a batch and its slices.
    numbers = {value for each in constants for value in each.float_val if value % 1 > 0}
    variables = {id(each) for each in function.captured_inputs if each.dtype == tf.resource}
    return Traits(sorted(filter(any, seeds)), numbers, variables)
