"""Takes a model's outputs apart into the rows that a slice yields, and puts joined rows together again."""

import itertools
from typing import Any, List

from ..library import tf
from .terms import mask_of


class Outputs:
    def __init__(self) -> None:
        self._form: Any = None
        self._masked: List[bool] = []
        self._logits: List[bool] = []

    def rows_of(self, outputs: Any, with_logits: bool = True) -> List[Any]:
        self._form = tf.nest.map_structure(lambda each: each is not None, outputs)
        tensors = [each for each in tf.nest.flatten(outputs) if each is not None]
        masks = [mask_of(each) for each in tensors]
        # Cross entropy takes the logits that an activation has left on its output, which is more precise.
        logits = [getattr(each, "_keras_logits", None) if with_logits else None for each in tensors]
        self._masked, self._logits = ([each is not None for each in group] for group in (masks, logits))
        return tensors + [each for each in masks + logits if each is not None]

    def joined(self, rows: List[Any]) -> Any:
        tensors, extras = rows[: len(self._masked)], rows[len(self._masked) :]
        for name, group in (("_keras_mask", self._masked), ("_keras_logits", self._logits)):
            for tensor in itertools.compress(tensors, group):
                setattr(tensor, name, extras.pop(0))
        leaves = [tensors.pop(0) if present else None for present in tf.nest.flatten(self._form)]
        return tf.nest.pack_sequence_as(self._form, leaves)
