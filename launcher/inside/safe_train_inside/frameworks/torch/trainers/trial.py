"""Runs a step's loss and gradients on a few examples, with no randomness and no trace left."""

import importlib
import math
import sys
from contextlib import ExitStack, contextmanager
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional, Sequence, Set

from ..observer import models
from . import batches, randomness, state

torch: Any = sys.modules["torch"]
_Mode: Any = importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode
_DROPOUT = ("dropout_p", "dropout")
_CONSTANTS = {"bernoulli": 1, "normal": 0.5, "randn": 0.5, "uniform": 0.5, "rand": 0.5}
_PRODUCTS = ("mm", "addmm", "bmm", "convolution")


class Outcome(NamedTuple):
    loss: float
    gradient: Any  # a sample of it, or None if there was no room to compute it


class Trial:
    def __init__(self, model: Any, trainers: Sequence[Any], loss_of: Callable[[Any], Any]) -> None:
        self._model, self._trainers, self._loss_of = model, trainers, loss_of
        self.random = self.unruly = self.coarse = False  # unruly: by draws that could not be switched off
        self.paddings: Set[int] = set()
        self.classes: Any = None
        self.moved_weights: List[str] = []
        self.moved_numbers: List[str] = []

    def run(self, batch: Any, count: int, parts: Sequence[List[int]], gradients: bool) -> List[Outcome]:
        """One outcome for each of three lists of examples. The last has those of the other two."""
        outcomes, weights, drawn = [], [], randomness.get()
        with state.kept(self._model, self._trainers), self._plainly():
            numbers = [self._numbers()]
            for part in parts:
                try:
                    outcomes.append(self._once(batches.rows(batch, part, count), gradients))
                    after = randomness.get()
                finally:
                    randomness.put(drawn)
                self.unruly |= any(
                    after[name] != drawn.get(name) for name in ("python", "numpy") if name in drawn
                )
                weights.append(self._weights())
                numbers.append(self._numbers())
        # A cache fills in the first pass, and then stands still. A count of examples is the same in slices.
        self.moved_weights = state.differences(weights[0], weights[-1])
        start, first, apart, together = numbers
        self.moved_numbers = [
            name
            for name, end in together.items()
            if end != first.get(name) and end - apart.get(name, 0) != apart.get(name, 0) - start.get(name, 0)
        ]
        return outcomes

    def _once(self, batch: Any, gradients: bool) -> Outcome:
        weights = [weight for weight in self._model.parameters() if weight.requires_grad]
        for weight in weights:
            weight.grad = None
        with _Steady(self), torch.set_grad_enabled(gradients):
            loss = self._loss_of(batch)
            if loss is None:
                raise batches.Refusal("the step gave no loss for a part of the batch")
            if gradients:
                loss.backward()
        if not gradients:
            return Outcome(float(loss), None)
        found = [weight.grad if weight.grad is not None else torch.zeros_like(weight) for weight in weights]
        return Outcome(float(loss.detach()), torch.cat([state.sample(each.to_dense()) for each in found]))

    @contextmanager
    def _plainly(self) -> Iterator[None]:
        """Batch statistics are judged apart, and the compiler must not learn these odd shapes."""
        for layer in self._model.modules():
            if next(layer.children(), None) is None and models.has_batch_statistics(layer):
                layer.training = False
        with ExitStack() as stack:
            if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            yield

    def _weights(self) -> Dict[str, str]:
        return {
            f"{path}.{name}".lstrip("."): state.checksum(tensor)
            for path, layer in self._model.named_modules()
            for name, tensor in [*layer.named_parameters(recurse=False), *layer.named_buffers(recurse=False)]
            if not state.is_metric(layer)
        }

    def _numbers(self) -> Dict[str, float]:
        owners = [*self._model.named_modules(), *((type(each).__name__, each) for each in self._trainers)]
        return {
            f"{path}.{name}".lstrip("."): value
            for path, owner in owners
            for name, value in vars(owner).items()
            if isinstance(value, (int, float)) and math.isfinite(value) and not state.is_metric(owner)
        }


class _Steady(_Mode):  # type: ignore[misc]
    """Gives every example the same random draws, and events what the step does."""

    def __init__(self, trial: Trial) -> None:
        super().__init__()
        self._trial = trial

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        trial, schema = self._trial, operator._schema
        library, name = schema.name.split("::")
        if "c10d" in library:
            raise batches.Refusal("the step exchanges tensors with other ranks")
        names = [argument.name for argument in schema.arguments]
        given = {**dict(zip(names, args)), **(kwargs or {})}
        constant = None
        if name.startswith("nll_loss") and name.endswith("forward"):
            trial.paddings.add(given["ignore_index"])
            trial.classes = trial.classes if given["weight"] is None else given["weight"]
        elif name == "native_dropout" or any(each in names for each in _DROPOUT):
            for key in {*_DROPOUT, "p"} & set(given):
                trial.random |= bool(given[key])
                given[key] = 0.0
        elif torch.Tag.nondeterministic_seeded in operator.tags and name != "mkldnn_rnn_layer":
            constant = _constant(name, given)
            trial.random, trial.unruly = True, trial.unruly or constant is None
        args = [given.pop(each) for each in names[: len(args)]]
        result = operator(*args, **given)
        if name in _PRODUCTS:
            trial.coarse |= result.element_size() < 4
        return result if constant is None else result.fill_(constant)


def _constant(name: str, given: Dict[str, Any]) -> Optional[float]:
    name = name.replace("_like", "").rstrip("_")
    if name == "randint":
        return int((given.get("low", 0) + given["high"] - 1) // 2)
    return None if any(torch.is_tensor(given.get(each)) for each in ("mean", "std")) else _CONSTANTS.get(name)
