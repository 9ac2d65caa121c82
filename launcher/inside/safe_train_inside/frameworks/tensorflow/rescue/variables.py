"""Copies of variables in the host's memory, by which a failed run is undone. They go by handles."""

from typing import Any, Iterable, List

from ..graph.program import READS
from ..library import np, tf

_MOST_BYTES = 2**30  # more could cost a healthy job its host's memory


class Copies:
    """Raises MemoryError if they would be too large."""

    def __init__(self, handles: Iterable[Any]) -> None:
        handles = list(filter(_has_value, handles))
        if sum(map(_bytes, handles)) > _MOST_BYTES:
            raise MemoryError
        self._values = [(each, np.asarray(read(each).numpy())) for each in handles]

    def restore(self) -> None:
        for handle, value in self._values:
            if np.asarray(read(handle).numpy()).tobytes() != value.tobytes():
                assign(handle, value)


def written_by(graph: Any, inputs: List[Any]) -> List[int]:
    """The places, among a function's inputs, of the variables that it may change."""
    return [
        at
        for at, (inner, outer) in enumerate(zip(graph.inputs, inputs))
        if is_variable(outer) and not all(_only_reads(op, inner) for op in inner.consumers())
    ]


def _only_reads(op: Any, handle: Any) -> bool:
    try:  # a call, a loop or a branch lists the variables that it only reads
        return op.type in READS or all(
            at in op.get_attr("_read_only_resource_inputs")
            for at, each in enumerate(op.inputs)
            if each is handle
        )
    except ValueError:
        return False


def is_variable(tensor: Any) -> bool:
    """And not another resource, such as an iterator."""
    return bool(tensor.dtype == tf.resource and _form(tensor) and _dtype(tensor).is_numpy_compatible)


def read(handle: Any) -> Any:
    """It shares the variable's memory, until an update replaces that."""
    with tf.device(handle.device):
        return tf.raw_ops.ReadVariableOp(resource=handle, dtype=_dtype(handle))


def assign(handle: Any, value: Any) -> None:
    with tf.device(handle.device):
        tf.raw_ops.AssignVariableOp(resource=handle, value=tf.convert_to_tensor(value, _dtype(handle)))


def _has_value(handle: Any) -> bool:
    with tf.device(handle.device):
        return bool(tf.raw_ops.VarIsInitializedOp(resource=handle))


def _form(handle: Any) -> Any:
    return next(iter(getattr(handle._handle_data, "shape_and_type", ())), None)


def _dtype(handle: Any) -> Any:
    return tf.as_dtype(_form(handle).dtype)


def _bytes(handle: Any) -> int:
    return int((tf.TensorShape(_form(handle).shape).num_elements() or 0) * _dtype(handle).size)
