"""Tells what a session's run is for from its operations. Each graph that trains is one training."""

import atexit
import contextlib
import weakref
from typing import Any, Dict, List, NamedTuple, Optional, Set

from ....observer.progress import progress, training
from ..graph import program
from ..interception import Call, Interception
from ..library import rows, tf
from ..session_recompute import SessionRecompute
from ..stage import Stage, observing

_UPDATES = ("Apply", "ResourceApply", "SparseApply", "ResourceSparseApply")
_LAYERS = ("Conv", "DepthwiseConv", "MatMul", "BatchMatMul", "CudnnRNN")
_RANDOM = ("RandomUniform", "RandomStandardNormal")
_MOST_OPERATIONS = 300_000  # that are looked at in one graph, since a script may add some at every step


class _Purpose(NamedTuple):
    phase: Optional[str]
    updates: bool = False


class _Graph:
    def __init__(self) -> None:
        self.purposes: Dict[Any, _Purpose] = {}
        self.looked_at = 0


class Sessions:
    def __init__(self, interception: Interception, stage: Stage, recompute: SessionRecompute) -> None:
        self._stage, self._recompute = stage, recompute
        self._graphs: weakref.WeakKeyDictionary[Any, _Graph] = weakref.WeakKeyDictionary()
        self._training: Optional[_Graph] = None
        self._error = "", ""  # the type and the text of one that this training has not got over
        interception.session_run.subscribe(self._run)
        interception.session_closed.subscribe(self._closed)
        atexit.register(self._end_training)

    def _run(self, call: Call) -> Any:
        if self._stage.keras_methods:
            return call.proceed()
        purpose = _Purpose(None)
        with observing:
            given = {**dict(zip(("session", "fetches", "feed_dict"), call.args)), **call.kwargs}
            graph = self._graphs.setdefault(given["session"].graph, _Graph())
            purpose = self._purpose(graph, _operations(given["session"].graph, given.get("fetches")))
            self._begin(graph, purpose, given.get("feed_dict") or {})
        try:
            result = call.proceed()
        except tf.errors.OpError as error:
            if purpose.phase == "training" and not isinstance(error, tf.errors.OutOfRangeError):
                self._error = type(error).__name__, str(error)
            raise
        if purpose.updates:
            self._error = "", ""
            self._stage.updated()
        return result

    def _purpose(self, graph: _Graph, wanted: List[Any]) -> _Purpose:
        key = tuple(map(id, wanted))
        if key not in graph.purposes and graph.looked_at < _MOST_OPERATIONS:
            needed = program.needed(wanted, lambda op: [*(each.op for each in op.inputs), *op.control_inputs])
            graph.looked_at += len(needed)
            graph.purposes[key] = _judge(needed)
            if graph.purposes[key].phase == "training":
                self._recompute.see(needed)
        return graph.purposes.get(key, _Purpose(None))

    def _begin(self, graph: _Graph, purpose: _Purpose, feeds: Any) -> None:
        if purpose.phase is None and graph.looked_at < _MOST_OPERATIONS:
            return  # such as a queue's thread, or a look at the step counter
        lengths = {rows(each) for each in feeds.values()} - {None}
        examples = lengths.pop() if len(lengths) == 1 else None
        if purpose.phase == "evaluation":
            training.evaluation_batch = examples
        elif purpose.phase == "training":
            if graph is not self._training:
                self._end_training()
                self._training, progress.trained = graph, False
            if purpose.updates and training.batch is None:
                self._stage.first_update(examples)
            training.batch = training.batch or examples
        self._stage.enter(purpose.phase)

    def _closed(self, call: Call) -> Any:
        with observing:
            if self._error[0] and self._graphs.get(call.args[0].graph) is self._training:
                self._end_training()
        return call.proceed()

    def _end_training(self) -> None:
        if self._training:
            self._stage.training_ended(*self._error)
        self._training, self._error = None, ("", "")


def _operations(graph: Any, fetches: Any) -> List[Any]:
    if isinstance(fetches, (list, tuple, dict)):
        parts = fetches.values() if isinstance(fetches, dict) else fetches
        return [operation for each in parts for operation in _operations(graph, each)]
    with contextlib.suppress(TypeError, ValueError, KeyError):  # TensorFlow's own error is the clearest
        element = graph.as_graph_element(fetches)
        return [getattr(element, "op", element)]
    return []


def _judge(operations: Set[Any]) -> _Purpose:
    kinds = {operation.type for operation in operations}
    updates = any(kind.startswith(_UPDATES) for kind in kinds)
    if updates or any(map(program.is_gradient, operations)):
        if any(
            each.type.startswith("FusedBatchNormGrad") and each.get_attr("is_training") for each in operations
        ):
            training.batch_statistics = True
        if kinds.intersection(_RANDOM):
            training.random_layers = True
        return _Purpose("training", updates)
    if any(kind.startswith(_LAYERS) for kind in kinds):
        return _Purpose("evaluation")
    return _Purpose("setup" if kinds & {"Assign", "AssignVariableOp"} else None)
