"""`recompute` for a session, by the graph optimiser's own rewriting.

That computes only cheap, elementwise operations again. So it is offered only for a graph that keeps many.
"""

import functools
import operator
import re
from typing import Any, Iterable, Set

from ... import events
from ...protocol import Applied, JobConfig, Offer
from .config import change_in_sessions
from .graph.program import SHAPE_ONLY, is_gradient, needed
from .stage import Stage

NAME = "recompute"
# As in TensorFlow 1.15's grappler/optimizers/memory_optimizer.cc.
_CHEAP = {
    *("Add", "AddN", "BiasAdd", "Cast", "Fill", "FloorDiv", "FloorMod", "FusedBatchNorm", "Mul", "Neg"),
    *("RealDiv", "Reciprocal", "Relu", "Relu6", "Reshape", "Rsqrt", "Sigmoid", "Sqrt", "Square"),
    *("SquaredDifference", "Sub", "Tile", "Transpose"),
}
_BRANCHED = re.compile(r"(^|/)(while|cond)(_\d+)?/")
_LEAST_SAVING = 0.25  # of what is kept; the peak falls by about half as much
_UNKNOWN_LENGTH = 32


class SessionRecompute:
    def __init__(self, job_config: JobConfig, stage: Stage) -> None:
        self._is_on, self._stage = bool(job_config.settings.get(NAME)), stage
        self._is_offered = False
        if self._is_on:
            change_in_sessions(_switch_on, "Recomputing in a session")

    def see(self, operations: Set[Any]) -> None:
        """Takes a training step's operations before they run, since TensorFlow may abort at the failure."""
        refusal = _refusal(operations)
        if not self._is_offered:
            self._is_offered = not refusal
            events.send(Offer(remedy=NAME, refusal=refusal))
        if self._is_on and not refusal:
            self._stage.remedies.add(NAME)
            events.send(Applied(remedy=NAME))


def _switch_on(config: Any) -> None:
    rewriting = config.graph_options.rewrite_options
    rewriting.memory_optimization = rewriting.HEURISTICS  # with swapping, which is on by default


def _refusal(operations: Set[Any]) -> str:
    gradients = set(filter(is_gradient, operations))
    kept = {
        tensor
        for each in gradients
        if each.type not in SHAPE_ONLY
        for tensor in each.inputs
        if tensor.op not in gradients
    }
    if _size(_sources(kept)) >= (1 - _LEAST_SAVING) * _size(kept):
        return "TensorFlow 1 can compute little of this model a second time"
    if _may_race(operations):
        return "this script may update a weight while it is still needed"
    return ""


def _sources(tensors: Set[Any]) -> Set[Any]:
    """What must be kept in order to compute them again."""
    reached = needed(tensors, lambda tensor: tensor.op.inputs if _can_be_dropped(tensor) else ())
    return {each for each in reached if not _can_be_dropped(each)}


def _can_be_dropped(tensor: Any) -> bool:
    """Not in a loop's body, nor where the gradient must ask for its shape: that brings it back at once."""
    return tensor.op.type in _CHEAP and not _BRANCHED.search(tensor.name) and tensor.shape.is_fully_defined()


def _size(tensors: Iterable[Any]) -> int:
    shapes = [(each.shape.as_list() if each.shape.ndims else [], each.dtype) for each in tensors]
    return sum(
        functools.reduce(operator.mul, (length or _UNKNOWN_LENGTH for length in shape), dtype.size)
        for shape, dtype in shapes
        if dtype.is_floating
    )


def _may_race(operations: Set[Any]) -> bool:
    """Old variables are updated in place. `minimize`, or clipping by the norm of all, makes that wait."""
    in_place = any(each.type.startswith(("Apply", "SparseApply")) for each in operations)
    return in_place and not any("/tuple/" in each.name or "global_norm" in each.name for each in operations)
