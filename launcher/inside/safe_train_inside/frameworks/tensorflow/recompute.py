"""`recompute` for a session, by the graph optimiser's own rewriting.

That computes only cheap, elementwise operations again. So it is offered only for a graph that keeps many.
"""

import functools
import operator
from typing import Any, Iterable, Set

from ... import events
from ...protocol import Applied, JobConfig, Offer
from . import graphs
from .config import change_in_sessions

NAME = "recompute"
# As in TensorFlow 1.15's grappler/optimizers/memory_optimizer.cc.
_CHEAP = {
    *("Add", "AddN", "BiasAdd", "Cast", "Fill", "FloorDiv", "FloorMod", "FusedBatchNorm", "Mul", "Neg"),
    *("RealDiv", "Reciprocal", "Relu", "Relu6", "Reshape", "Rsqrt", "Sigmoid", "Sqrt", "Square"),
    *("SquaredDifference", "Sub", "Tile", "Transpose"),
}
_SHAPES = ("Shape", "ShapeN", "Size", "Rank")
_LEAST_SAVING = 0.25  # of what is kept; the peak falls by about half as much
_UNKNOWN_LENGTH = 32


class _State:
    is_on = False
    is_offered = False


def install(job_config: JobConfig) -> None:
    _State.is_on = bool(job_config.settings.get(NAME))
    if _State.is_on:
        change_in_sessions(_switch_on, NAME)


def _switch_on(config: Any) -> None:
    rewriting = config.graph_options.rewrite_options
    rewriting.memory_optimization = rewriting.HEURISTICS  # with swapping, which is on by default


def see(operations: Set[Any]) -> None:
    """Takes a training step's operations before they run, since TensorFlow may abort at the failure."""
    if not _State.is_offered:
        refusal = _refusal(operations)
        _State.is_offered = not refusal
        events.send(Offer(remedy=NAME, refusal=refusal))
        if _State.is_on and not refusal:
            events.send(Applied(remedy=NAME))


def _refusal(operations: Set[Any]) -> str:
    gradients = set(filter(graphs.is_gradient, operations))
    kept = {
        tensor
        for each in gradients
        if each.type not in _SHAPES
        for tensor in each.inputs
        if tensor.op not in gradients
    }
    if _size(_sources(kept)) >= (1 - _LEAST_SAVING) * _size(kept):
        return "TensorFlow's graph optimiser could compute little of this graph again"
    if _may_race(operations):
        return "this graph may update a weight before an activation has been computed again from it"
    return ""


def _sources(tensors: Set[Any]) -> Set[Any]:
    """What must be kept in order to compute them again."""
    seen, sources, waiting = set(), set(), list(tensors)
    while waiting:
        tensor = waiting.pop()
        if tensor not in seen:
            seen.add(tensor)
            if _can_be_dropped(tensor):
                waiting += tensor.op.inputs
            else:
                sources.add(tensor)
    return sources


def _can_be_dropped(tensor: Any) -> bool:
    """Not in a loop's body, nor where the gradient must ask for its shape: that brings it back at once."""
    operation = tensor.op
    return (
        operation.type in _CHEAP and not operation._control_flow_context and tensor.shape.is_fully_defined()
    )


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
