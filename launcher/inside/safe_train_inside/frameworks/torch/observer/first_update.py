"""Counts the passes and examples that go into the first update of the weights."""

import weakref
from typing import Any, List, Optional, Tuple

from ....observer.progress import training
from . import losses, models

# A job that has cleared its gradients this often, with no optimiser's step, updates in a way of its own.
_ROUNDS = 3
_MOST_PASSES = 4096


class FirstUpdate:
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self.passes: List[Tuple[Optional[int], losses.Scaling]] = []
        self._rounds = 0
        # The latest forward pass of the largest model is the one that counts: others are parts, or trials.
        self._size = 0
        self._model: Any = None
        self._batch: Optional[int] = None
        self._random_state: Optional[bytes] = None
        self._weight: Any = None
        self._gradient: Optional[Tuple[int, int]] = None

    def forward(self, module: Any, batch: Optional[int]) -> None:
        size = models.trainable_size(self._torch, module)
        training.batch_statistics = training.batch_statistics or models.has_batch_statistics(module)
        training.random_layers = training.random_layers or models.has_dropout(module) or None
        self._random_state = None if training.random_layers else models.random_state(self._torch)
        if size and size >= self._size:
            self._size, self._model, self._batch = size, weakref.ref(module), batch
            if not self.passes:
                training.batch = batch

    def forward_ended(self) -> None:
        before, self._random_state = self._random_state, None
        after = before and models.random_state(self._torch)
        if after:
            training.random_layers = before != after

    def backward(self, loss: Any) -> None:
        if self.passes and self._gradient != self._gradient_now():
            # They were cleared with no step, as a GradScaler does after an overflow.
            self._rounds += 1
            if self._rounds >= _ROUNDS:
                return
            self.passes = []
        if self._size or not self.passes or not self._model:
            self.passes.append((self._batch, losses.scaling(loss)))
        self._size, self._batch = 0, None

    def backward_ended(self) -> bool:
        """Whether there is no more to learn."""
        model = self._model and self._model()
        weights = (weight for weight in (model.parameters() if model is not None else ()) if weight.is_leaf)
        self._weight = next((weakref.ref(weight) for weight in weights if weight.grad is not None), None)
        self._gradient = self._gradient_now()
        if len(self.passes) > _MOST_PASSES:
            self.passes = []
            return True
        return self._rounds >= _ROUNDS

    def end(self) -> None:
        # With no model in sight, a pass cannot be told from one whose gradients were thrown away.
        if self.passes and self._model:
            batches = [batch for batch, _ in self.passes if batch is not None]
            training.batch, training.passes = self.passes[0][0], len(self.passes)
            training.examples = sum(batches) if len(batches) == len(self.passes) else None
            training.averaged = losses.averaged([scaling for _, scaling in self.passes])

    def _gradient_now(self) -> Optional[Tuple[int, int]]:
        gradient = getattr(self._weight and self._weight(), "grad", None)
        return None if gradient is None else (id(gradient), getattr(gradient, "_version", 0))
