"""The job's own TensorFlow and NumPy, once it has imported them."""

import sys
from typing import Any, Optional, Tuple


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


def unconverted(function: Any) -> Any:
    """AutoGraph leaves such a function alone, yet stays on for the model's own code."""
    vars(function)["autograph_info__"] = None
    return function


def version() -> Tuple[int, ...]:
    return tuple(map(int, sys.modules["tensorflow"].__version__.split(".")[:2]))


def rows(inputs: Any) -> Optional[int]:
    """The length of the first array among a model's inputs. Any other object could load its data."""
    while type(inputs) in (list, tuple, dict) and inputs:
        inputs = next(iter(inputs.values() if isinstance(inputs, dict) else inputs))
    try:
        return int(inputs.shape[0]) if is_array(inputs) else None
    except (AttributeError, IndexError, TypeError, ValueError):  # it has no length, or an unknown one
        return None


def is_array(value: Any) -> bool:
    return type(value).__module__.partition(".")[0] in ("numpy", "tensorflow", "pandas", "torch", "jaxlib")


def gist(message: str) -> str:
    """TensorFlow 2 puts a long account of the graph before an error's cause, and TensorFlow 1 after it."""
    return message if len(message) < 2000 else f"{message[:1000]}\n{message[-1000:]}"


def v1() -> Any:
    """Before 1.13, TensorFlow had no other interface."""
    return getattr(tf.compat, "v1", tf)
