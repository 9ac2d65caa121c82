"""Finds the job's Keras, which has lived in many places, once the job has imported it."""

import functools
import inspect
import re
import sys
from typing import Any, Callable, Dict, List

from ...imports import after_import

_MODEL_MODULES = (
    "keras.src.models.model",  # Keras 3
    "tf_keras.src.engine.training",  # tf.keras 2 beside Keras 3
    "keras.src.engine.training",  # TensorFlow 2.13 to 2.15
    "keras.engine.training",  # TensorFlow 2.6 to 2.12, and Keras before it joined TensorFlow
    "tensorflow.python.keras.engine.training",
)
_OUT_OF_MEMORY = r"OOM when|[Oo]ut of memory|[Ff]ailed to allocate|Dst tensor is not initialized"


class _Imported:
    """Stands for a module that the job will have imported by the time it is used."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(sys.modules[self._name], name)


tf: Any = _Imported("tensorflow")
np: Any = _Imported("numpy")


class Keras:
    """One copy of Keras. A process may hold several."""

    def __init__(self, module: Any) -> None:
        self.Model = module.Model
        self.package: str = module.__name__.rsplit(".", 2)[0]
        self.is_3: bool = module.__name__ == _MODEL_MODULES[0]

    def module(self, name: str) -> Any:
        return sys.modules[f"{self.package}.{name}"]

    @property
    def layer_class(self) -> Any:
        return [each for each in self.Model.__mro__ if "add_loss" in vars(each)][-1]

    @property
    def on_tensorflow(self) -> bool:
        return (
            bool(self.module("backend").backend() == "tensorflow")
            if self.is_3
            else "tensorflow" in sys.modules
        )

    def owns(self, thing: Any) -> bool:
        """Whether a class or function is Keras's own."""
        return str(getattr(thing, "__module__", "")).startswith(self.package + ".")


def after_keras(hook: Callable[[Keras], None]) -> None:
    for name in _MODEL_MODULES:
        after_import(name, functools.partial(_found, hook))


def _found(hook: Callable[[Keras], None], module: Any) -> None:
    hook(Keras(module))


def named_arguments(method: Any, model: Any, args: Any, kwargs: Dict[str, Any]) -> Dict[str, Any]:
    """The arguments of a call to one of a model's methods, by name. Raises TypeError as the call would."""
    signature = inspect.signature(method)
    named = dict(list(signature.bind(model, *args, **kwargs).arguments.items())[1:])
    named.update(named.pop("kwargs", {}))
    return named


def unconverted(function: Any) -> Any:
    """AutoGraph leaves such a function alone, yet stays on for the model's own code."""
    vars(function)["autograph_info__"] = None
    return function


def overrides(keras: Keras, model: Any, name: str) -> bool:
    own = getattr(keras.Model, name, None)
    return name in vars(model) or getattr(type(model), name, None) is not own


def layers_of(model: Any) -> List[Any]:
    return list(model._flatten_layers() if hasattr(model, "_flatten_layers") else model.submodules)


def arrays_in(data: Any) -> List[Any]:
    """The tensors and arrays among nested values. Under a strategy, those of the first replica."""
    leaves = [
        getattr(each, "_values", [each])[0] if _is_spread(each) else each for each in tf.nest.flatten(data)
    ]
    return [each for each in leaves if hasattr(each, "shape") and hasattr(each, "dtype")]


def _is_spread(value: Any) -> bool:
    return type(value).__name__ == "PerReplica"


def tapes() -> Any:
    """The module that records operations for gradients."""
    return sys.modules.get("tensorflow.python.eager.record") or sys.modules["tensorflow.python.eager.tape"]


def eager_context() -> Any:
    return sys.modules["tensorflow.python.eager.context"].context()


def under_xla() -> bool:
    from tensorflow.python.ops import control_flow_util

    return bool(control_flow_util.GraphOrParentsInXlaContext(tf.compat.v1.get_default_graph()))


def is_out_of_memory(error: BaseException) -> bool:
    """A full disk is a ResourceExhaustedError too, and cuDNN's lack of memory is not."""
    is_ours = "tensorflow" in sys.modules and isinstance(error, tf.errors.OpError)
    return is_ours and bool(re.search(_OUT_OF_MEMORY, str(error)))
