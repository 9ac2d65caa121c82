"""Copies of variables in the host's memory, by which a failed step or a trial is undone."""

from typing import Any, Dict, Iterable, List, Tuple

from .library import np, tf

_READS = ("ReadVariableOp", "ResourceGather", "VariableShape")


class Snapshot:
    """It goes by handles, which are alike in every Keras and under a strategy."""

    def __init__(self, handles: Iterable[Any] = (), most_bytes: float = float("inf")) -> None:
        self._values: Dict[int, Tuple[Any, Any, Any]] = {}
        self._room = most_bytes
        self.add(handles)

    @property
    def is_whole(self) -> bool:
        return self._room >= 0

    def add(self, handles: Iterable[Any]) -> None:
        """Those that it has already keep their earlier values."""
        new = [(handle, *form) for handle in handles if not self.has(handle) for form in _form(handle)]
        self._room -= sum(size for _, _, size in new)
        for handle, dtype, _ in new if self.is_whole else ():
            with tf.device(handle.device):
                # One that a trace has just made gets its first value from a function of its own.
                if tf.raw_ops.VarIsInitializedOp(resource=handle):
                    self._values[id(handle)] = handle, dtype, _read(handle, dtype)

    def has(self, handle: Any) -> bool:
        return id(handle) in self._values

    def moved(self) -> List[Any]:
        return [
            handle
            for handle, dtype, value in self._values.values()
            if _read(handle, dtype).tobytes() != value.tobytes()
        ]

    def restore(self) -> None:
        for handle, dtype, value in self._values.values():
            with tf.device(handle.device):
                tf.raw_ops.AssignVariableOp(resource=handle, value=tf.constant(value, dtype))


def _form(handle: Any) -> List[Tuple[Any, int]]:
    """A variable's type and bytes. Nothing for another resource, such as an iterator."""
    entries = getattr(getattr(handle, "_handle_data", None), "shape_and_type", ())[:1]
    forms = [(tf.as_dtype(each.dtype), tf.TensorShape(each.shape).num_elements() or 0) for each in entries]
    return [(dtype, count * dtype.size) for dtype, count in forms if dtype.is_numpy_compatible]


def _read(handle: Any, dtype: Any) -> Any:
    with tf.device(handle.device):
        return np.asarray(tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype).numpy())


def handles_of(variables: Iterable[Any]) -> List[Any]:
    inner = [each if isinstance(each, tf.Variable) else each._value for each in variables]
    return [part.handle for each in inner if each is not None for part in getattr(each, "values", [each])]


def metric_variables(model: Any) -> List[Any]:
    return [each for metric in model.metrics for each in metric.variables]


def written_by(function: Any) -> List[Any]:
    """The variables that a traced function may change."""
    return [
        outer
        for outer, inner in function.graph.captures
        if inner.dtype == tf.resource and any(op.type not in _READS for op in inner.consumers())
    ]
