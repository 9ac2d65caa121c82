"""Runs the strategy's step and backward pass once for each slice, within Lightning's one `training_step`.

Lightning then clears the gradients and makes a backward pass of its own. After slices, both are skipped.
"""

import inspect
import sys
from contextlib import ExitStack
from typing import Any, Dict, Iterator, List, Mapping, Optional, Sequence, Tuple

from ..torch.trainers import batches
from ..torch.trainers.shares import Shares
from ..torch.trainers.training import Training

torch: Any = sys.modules["torch"]
STRATEGIES = ("SingleDeviceStrategy", "DDPStrategy")
Call = Dict[str, Any]  # of `self.log`


def refusal(trainer: Any) -> str:
    strategy, model = type(trainer.strategy).__name__, trainer.lightning_module
    if not model.automatic_optimization:
        return "the model steps its optimisers by itself"
    if strategy not in STRATEGIES:
        return f"the Trainer uses {strategy}, under which slices are not known to be safe"
    if "dataloader_iter" in inspect.signature(model.training_step).parameters:
        return "the step fetches its own batches"
    if not model.backward.__module__.startswith(("lightning.", "pytorch_lightning.")):
        return "the model has a `backward` of its own"
    return ""


class Slices:
    def __init__(self, training: Training, trainer: Any, model: Any) -> None:
        self._trainer, self._model = trainer, model
        self._held: Optional[List[Call]] = None  # while a slice is computed
        self.are_done = False  # for the present batch
        training.hook(model, "log", self._hold)
        training.hook(model, "optimizer_zero_grad", self._unless_done)
        training.hook(trainer.strategy, "backward", self._unless_done)

    def compute(self, step: Any, slices: Iterator[Any], shares: Shares) -> Any:
        """Gives what `step` would have given for the whole batch."""
        trainer, optimiser = self._trainer, self._trainer.optimizers[0]
        index, passes = trainer.fit_loop.epoch_loop.batch_idx, trainer.accumulate_grad_batches
        if index % passes == 0:
            self._model.optimizer_zero_grad(trainer.current_epoch, index, optimiser)
        outputs, losses, logs = [], [], []
        for number, part in enumerate(slices, 1):
            with ExitStack() as stack:
                if number < len(shares.sizes) and hasattr(trainer.strategy, "block_backward_sync"):
                    stack.enter_context(trainer.strategy.block_backward_sync())
                self._held = []
                stack.callback(setattr, self, "_held", None)
                output = step(part)
                loss = output["loss"] if isinstance(output, Mapping) else output
                weighted = shares.weighted(loss)
                if weighted is not None:
                    trainer.strategy.backward(weighted / passes, optimiser)
                outputs.append(dict(output, loss=None) if isinstance(output, Mapping) else {})
                losses.append(None if loss is None else loss.detach())
                logs.append(self._held)
        self._log(logs, losses, shares)
        self.are_done = True
        if all(loss is None for loss in losses):
            return None
        return {**batches.joined(outputs, shares.sizes), "loss": shares.of_losses(losses)}

    def _unless_done(self, method: Any, *args: Any, **kwargs: Any) -> Any:
        return None if self.are_done else method(*args, **kwargs)

    def _hold(self, log: Any, *args: Any, **kwargs: Any) -> Any:
        if self._held is None:
            return log(*args, **kwargs)
        call = dict(inspect.signature(log).bind(*args, **kwargs).arguments)
        call["value"] = call["value"].detach() if torch.is_tensor(call["value"]) else call["value"]
        return self._held.append({**call.pop("kwargs", {}), **call, "log": log})

    def _log(self, logs: Sequence[List[Call]], losses: Sequence[Any], shares: Shares) -> None:
        """Logs each name once for the batch, as the step would have."""
        named: Dict[str, List[Tuple[Call, int, Any]]] = {}
        for calls, size, loss in zip(logs, shares.sizes, losses):
            for call in calls:
                named.setdefault(call["name"], []).append((call, size, loss))
        for found in named.values():
            call, sizes = dict(found[-1][0]), [size for _, size, _ in found]
            values = [each["value"] for each, _, _ in found]
            way = call.get("reduce_fx", "mean")
            way = getattr(way, "__name__", way)
            if all(_is_the_loss(each["value"], loss) for each, _, loss in found):
                call["value"] = shares.of_losses(losses)
            elif way in ("sum", "max", "min") and not isinstance(values[-1], torch.nn.Module):
                call["value"] = {"sum": sum, "max": max, "min": min}[way](values)  # type: ignore[operator]
            else:
                call["value"] = batches.joined(values, sizes)
            if call.get("batch_size") == sizes[-1]:
                call["batch_size"] = sum(sizes)
            call.pop("log")(**call)


def _is_the_loss(value: Any, loss: Any) -> bool:
    is_a_number = torch.is_tensor(value) or isinstance(value, float)
    return is_a_number and loss is not None and bool(value == loss or loss.isnan())
