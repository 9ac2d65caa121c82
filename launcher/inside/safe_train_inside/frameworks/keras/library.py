"""Finds the job's Keras, which has lived in many places, once the job has imported it."""

import functools
import inspect
import sys
from typing import Any, Callable, Dict

from ...imports import after_import

_MODEL_MODULES = (
    "keras.src.models.model",  # Keras 3
    "tf_keras.src.engine.training",  # tf.keras 2 beside Keras 3
    "keras.src.engine.training",  # TensorFlow 2.13 to 2.15
    "keras.engine.training",  # TensorFlow 2.6 to 2.12, and Keras before it joined TensorFlow
    "tensorflow.python.keras.engine.training",
)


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
