"""Gives the Trainer's own step one slice after another. Its loader, updates and schedule stay as they are."""

from contextlib import ExitStack
from typing import Any, List

from ...patching import around
from ..torch.observer import one_pass
from ..torch.trainers import batches
from ..torch.trainers.slicer import Slicer

_weight: List[float] = []  # of the slice that is being computed


def refusal(trainer: Any, module: Any) -> str:
    kind = str(trainer.accelerator.distributed_type).split(".")[-1]
    if trainer.is_deepspeed_enabled or kind not in ("NO", "MULTI_CPU", "MULTI_GPU"):
        return f"the Trainer uses {kind}, under which slices are not known to be safe"
    if trainer.args.n_gpu > 1:
        return "the Trainer already spreads each batch over several cards"
    if "lomo" in str(trainer.args.optim).lower():
        return "the optimiser updates the weights during the backward pass"
    if type(trainer)._prepare_inputs is not module.Trainer._prepare_inputs:
        return "this Trainer makes its own batches out of the loader's"
    return ""


def step(
    slicer: Slicer, original: Any, trainer: Any, model: Any, inputs: Any, *args: Any, **kwargs: Any
) -> Any:
    items = args[0] if args else kwargs.get("num_items_in_batch")
    extra = {"num_items_in_batch": items} if args or kwargs else {}

    def loss_of(part: Any) -> Any:
        with trainer.compute_loss_context_manager():
            return trainer.compute_loss(trainer.model, trainer._prepare_inputs(part), **extra)

    model.train()
    slices = slicer.cut(inputs, loss_of, trainer)
    if not slices:
        return original(trainer, model, inputs, *args, **kwargs)
    around(type(trainer.accelerator), "backward", _weighted, __name__)
    total = 0
    with one_pass(trainer.model, slicer.count):
        for each in slices:
            with ExitStack() as stack:
                if each is not slices[-1]:
                    stack.enter_context(trainer.accelerator.no_sync(model))
                _weight.append(each.weight)
                stack.callback(_weight.pop)
                part = batches.rows(inputs, each.rows, slicer.count)
                total += each.weight * original(trainer, model, part, *args, **kwargs)
    return total


def _weighted(backward: Any, accelerator: Any, loss: Any, **kwargs: Any) -> Any:
    return backward(accelerator, loss * _weight[-1] if _weight else loss, **kwargs)
