"""Tells what a session's run is for from the operations that it needs."""

import functools
import weakref
from typing import Any, Dict, List, NamedTuple, Optional, Set

from ....observer.progress import training
from ....patching import patch
from .. import graphs, recompute
from . import stage

_UPDATES = ("Apply", "ResourceApply", "SparseApply", "ResourceSparseApply")
_LAYERS = ("Conv", "DepthwiseConv", "MatMul", "BatchMatMul", "CudnnRNN")
_RANDOM = ("RandomUniform", "RandomStandardNormal")


class Purpose(NamedTuple):
    phase: Optional[str]
    updates: bool


class _Reader:
    """A script may add operations at every step, so only so many are ever looked at."""

    left = 300_000

    def __init__(self) -> None:
        self._known: weakref.WeakKeyDictionary[Any, Dict[Any, Purpose]] = weakref.WeakKeyDictionary()

    def purpose(self, session: Any, wanted: List[Any]) -> Purpose:
        known, key = self._known.setdefault(session, {}), tuple(map(id, wanted))
        if key not in known:
            needed = graphs.needed(wanted, self.left)
            self.left -= len(needed)
            if self.left <= 0:
                return Purpose(None, False)
            known[key] = _judge(needed)
        return known[key]


def _judge(operations: Set[Any]) -> Purpose:
    kinds = {operation.type for operation in operations}
    updates = any(kind.startswith(_UPDATES) for kind in kinds)
    if updates or any(map(graphs.is_gradient, operations)):
        if any(
            each.type.startswith("FusedBatchNormGrad") and each.get_attr("is_training") for each in operations
        ):
            training.batch_statistics = True
        if kinds.intersection(_RANDOM):
            training.random_layers = True
        recompute.see(operations)
        return Purpose("training", updates)
    if any(kind.startswith(_LAYERS) for kind in kinds):
        return Purpose("evaluation", False)
    return Purpose("setup" if kinds & {"Assign", "AssignVariableOp"} else None, False)


_reader = _Reader()


def watch(module: Any) -> None:
    def wrap(run: Any) -> Any:
        @functools.wraps(run)
        def watched(session: Any, handle: Any, targets: Any, fetches: Any, feeds: Any, *rest: Any) -> Any:
            updates = False
            if not stage.keras_method.open:
                with stage.watching:
                    updates = _begin(_reader.purpose(session, [*targets, *fetches]), feeds)
            result = run(session, handle, targets, fetches, feeds, *rest)
            if updates:
                stage.updated()
            return result

        return watched

    patch(module.BaseSession, "_do_run", wrap, "observer")


def _begin(purpose: Purpose, feeds: Any) -> bool:
    if purpose.phase is None and _reader.left > 0:
        return False  # such as a queue's thread, or a look at the step counter
    lengths = {stage.rows(value) for value in feeds.values()} - {None}
    examples = lengths.pop() if len(lengths) == 1 else None
    if purpose.phase == "evaluation":
        training.evaluation_batch = examples
    elif purpose.phase == "training":
        if purpose.updates and training.batch is None:
            stage.first_update(examples)
        training.batch = training.batch or examples
    stage.enter(purpose.phase)
    return purpose.updates
