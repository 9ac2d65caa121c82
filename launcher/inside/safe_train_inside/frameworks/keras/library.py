"""One copy of Keras, once the job has imported it. A process may hold several."""

import inspect
import sys
from typing import Any, Dict, List

from ..tensorflow.interception import Call


class Keras:
    def __init__(self, package: Any) -> None:
        self.package, self.Model = package, package.Model
        self.Layer = next(each for each in self.Model.__mro__ if each.__name__ == "Layer")
        self.is_3 = hasattr(package, "StatelessScope")
        self.on_tensorflow = package.backend.backend() == "tensorflow" and "tensorflow" in sys.modules

    def owns(self, thing: Any) -> bool:
        """Whether a class or function is Keras's own."""
        return str(getattr(thing, "__module__", "")).startswith(self.package.__name__ + ".")

    def is_plain(self, layer: Any) -> bool:
        """Whether calling it runs none of the script's Python."""
        given = [each for each in vars(layer).values() if inspect.isfunction(each) or inspect.ismethod(each)]
        is_theirs = all(self.owns(each) or str(each.__module__).startswith("tensorflow.") for each in given)
        return is_theirs and self.owns(type(layer))


def named_arguments(call: Call) -> Dict[str, Any]:
    """Of a call to one of a model's methods, without the model. Nothing if they do not suit it."""
    try:
        named = dict(
            list(inspect.signature(call.plain).bind(*call.args, **call.kwargs).arguments.items())[1:]
        )
    except TypeError:  # Keras's own error is the clearest
        return {}
    named.update(named.pop("kwargs", {}))
    return named


def layers_of(model: Any) -> List[Any]:
    """With the model itself."""
    if hasattr(model, "_flatten_layers"):
        return list(model._flatten_layers())
    inner = [*getattr(model, "layers", ()), *filter(None, [vars(model).get("cell")])]
    return [model, *(each for layer in inner for each in layers_of(layer))]


class Errors:
    """TensorFlow 2.0 and 2.1 tell the callbacks of a batch's and an epoch's end even as an error passes."""

    def __init__(self) -> None:
        self._handled = id(sys.exc_info()[1])  # the fit may itself be called from an `except`

    def is_passing(self) -> bool:
        error = sys.exc_info()[1]
        return error is not None and id(error) != self._handled
