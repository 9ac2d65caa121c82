"""Keras's function takes its batch from an iterator, and so loses it when it fails. This hands it over."""

import weakref
from typing import Any, Callable, List, NamedTuple, Tuple

from ..library import Keras, tf

_ONE_PROCESS = ("_DefaultDistributionStrategy", "MirroredStrategy", "OneDeviceStrategy")


class _One(NamedTuple):
    """An iterator to Keras, and nested tensors to TensorFlow."""

    batch: Any

    def __next__(self) -> Any:
        return self.batch


def can_hold(model: Any, kind: str, keras: Keras) -> bool:
    """Not where several steps run in one call, or where other processes wait for this one."""
    steps: Any = model.steps_per_execution if keras.is_3 else getattr(model, "_steps_per_execution", None)
    steps = steps.numpy() if hasattr(steps, "numpy") else steps
    is_single = steps in (None, 1) and not getattr(model, "autotune_steps_per_execution", False)
    is_alone = type(model.distribute_strategy).__name__.startswith(_ONE_PROCESS)
    return is_alone and (is_single or (keras.is_3 and kind == "predict"))


class Feed:
    """One of Keras's functions. It is traced from the same Python and for the same shapes as ever."""

    def __init__(self, function: Any) -> None:
        self.plain = self.latest = function
        self._source: Callable[[], Any] = lambda: None
        self._traced: List[Tuple[Any, Any]] = []
        self._is_traced = hasattr(function, "python_function")

    def takes(self, source: Any) -> bool:
        if isinstance(source, list):  # Keras 3 predicts from a list of batches
            return True
        if self._source() is source:
            return True
        return hasattr(source, "__next__") and (not self._is_traced or hasattr(source, "element_spec"))

    def __call__(self, source: Any, batch: Any) -> Any:
        if isinstance(source, list):
            return self.plain(source)
        if self._is_traced and self._source() is not source:
            self.latest, self._source = self._function_for(source.element_spec), weakref.ref(source)
        return self.latest(_One(batch))

    def _function_for(self, spec: Any) -> Any:
        """As Keras's own does, it takes any length on an axis that has had two."""
        wider = spec
        for known, function in self._traced:
            common = _common(known, spec)
            if common == known:
                return function
            wider = wider if common is None else common
        function = tf.function(self.plain.python_function, input_signature=[_One(wider)])
        self._traced.append((wider, function))
        return function


def _common(one: Any, other: Any) -> Any:
    """None if they differ in more than shapes."""

    def common(a: Any, b: Any) -> Any:
        if not hasattr(a, "most_specific_common_supertype"):
            return a.most_specific_compatible_type(b)
        found = a.most_specific_common_supertype([b])
        if found is None:
            raise ValueError(b)
        return found

    try:
        return tf.nest.map_structure(common, one, other)
    except (TypeError, ValueError):
        return None
