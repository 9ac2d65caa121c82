"""Whether the models that are trained have batch statistics or random layers."""

import numbers
import weakref
from typing import Any, Callable, Iterator, List, Optional, Set

from ....observer.progress import training
from ..library import Keras

_NOISE = ("rate", "stddev", "dropout", "recurrent_dropout", "_dropout")
_seen: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()
_statistics: Set[Optional[bool]] = set()
_random: Set[Optional[bool]] = set()


def note(keras: Keras, model: Any, again: bool = False) -> None:
    if id(model) in _seen and not again:
        return
    _seen[id(model)] = model
    _statistics.add(_has(keras, model, _has_statistics))
    _random.add(_has(keras, model, _is_random))
    training.batch_statistics, training.random_layers = _verdict(_statistics), _verdict(_random)


def is_random(keras: Keras, model: Any) -> Optional[bool]:
    """None if any of the model is the job's own code."""
    return None if _has(keras, model, lambda *_: False) is None else _has(keras, model, _is_random)


def _has(keras: Keras, model: Any, test: Callable[[Any, List[str]], bool]) -> Optional[bool]:
    answers = set()
    for layer in _layers(model):
        kinds = [kind.__name__ for kind in type(layer).__mro__ if keras.owns(kind)]
        # The job's own code may do anything, unseen.
        answers.add(
            test(layer, kinds) or (False if keras.owns(type(layer)) and "Lambda" not in kinds else None)
        )
    return _verdict(answers)


def _has_statistics(layer: Any, kinds: List[str]) -> bool:
    return any("BatchNormalization" in kind for kind in kinds) and bool(layer.trainable)


def _is_random(layer: Any, kinds: List[str]) -> bool:
    if any(kind.startswith("Rand") for kind in kinds):
        return True
    if not any(word in kind for kind in kinds for word in ("Dropout", "Noise", "Attention", "Cell")):
        return False
    return any(isinstance(vars(layer).get(name), numbers.Real) and vars(layer)[name] > 0 for name in _NOISE)


def _layers(model: Any) -> Iterator[Any]:
    if hasattr(model, "_flatten_layers"):
        yield from model._flatten_layers()
        return
    yield model
    for layer in [*getattr(model, "layers", ()), *filter(None, [vars(model).get("cell")])]:
        yield from _layers(layer)


def _verdict(answers: Set[Optional[bool]]) -> Optional[bool]:
    return True if True in answers else None if None in answers else False
