"""Whether the models that are trained have batch statistics or random layers."""

import numbers
import weakref
from typing import Any, Iterator, Optional, Set

from ....witness.progress import training
from ..library import Keras

_NOISE = ("rate", "stddev", "dropout", "recurrent_dropout", "_dropout")
_seen: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()
_statistics: Set[Optional[bool]] = set()
_random: Set[Optional[bool]] = set()


def note(keras: Keras, model: Any, again: bool = False) -> None:
    if id(model) in _seen and not again:
        return
    _seen[id(model)] = model
    for layer in _layers(model):
        kinds = [kind.__name__ for kind in type(layer).__mro__ if keras.owns(kind)]
        # The job's own code may do either, unseen.
        no = False if keras.owns(type(layer)) and "Lambda" not in kinds else None
        _statistics.add((any("BatchNormalization" in kind for kind in kinds) and bool(layer.trainable)) or no)
        _random.add(_is_random(layer, kinds) or no)
    training.batch_statistics, training.random_layers = _verdict(_statistics), _verdict(_random)


def _is_random(layer: Any, kinds: Any) -> bool:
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
