"""Gives Lightning's own step one slice after another. Its loader, updates and schedule stay as they are."""

import inspect
import sys
from collections import OrderedDict
from contextlib import ExitStack, contextmanager
from typing import Any, Dict, Iterator, List, Optional, Sequence, Tuple

from ...patching import around
from ..torch.observer import one_pass
from ..torch.trainers import batches
from ..torch.trainers.slicer import Slice, Slicer

torch: Any = sys.modules["torch"]
_STRATEGIES = ("SingleDeviceStrategy", "DDPStrategy")
Calls = List[Dict[str, Any]]  # of `self.log`
_held: List[Calls] = []


def refusal(trainer: Any) -> str:
    strategy, model = type(trainer.strategy).__name__, trainer.lightning_module
    if not model.automatic_optimization:
        return "the model steps its optimisers by itself"
    if strategy not in _STRATEGIES:
        return f"the Trainer uses {strategy}, under which slices are not known to be safe"
    if "dataloader_iter" in inspect.signature(model.training_step).parameters:
        return "the step fetches its own batches"
    if not any(model.backward.__module__.startswith(name) for name in ("lightning.", "pytorch_lightning.")):
        return "the model has a `backward` of its own"
    return ""


def batch_size(trainer: Any) -> Optional[int]:
    return getattr(trainer.train_dataloader, "batch_size", None)


def step(slicer: Slicer, original: Any, closure: Any, loop: Any) -> Any:
    trainer, given = loop.trainer, closure._step_fn.args[0]
    model, (name, batch) = trainer.lightning_module, next(iter(given.items()))

    def loss_of(part: Any) -> Any:
        with _logs_held(model), trainer.precision_plugin.train_step_context():
            output = model.training_step(*{**given, name: part}.values())
        return output.get("loss") if isinstance(output, dict) else output

    def compute(each: Slice) -> Any:
        def forward() -> Any:
            result = loop._training_step(
                OrderedDict(given, **{name: batches.rows(batch, each.rows, slicer.count)})
            )
            if result.closure_loss is not None:
                result.closure_loss = result.closure_loss * each.weight
            return result

        result = original(type(closure)(forward, closure._backward_fn))
        result.closure_loss = None
        return result

    if closure._zero_grad_fn:  # a little earlier than Lightning would, which leaves room for the checks
        closure._zero_grad_fn()
    slices = slicer.cut(batch, loss_of)
    if not slices:
        return original(type(closure)(closure._step_fn, closure._backward_fn))
    results, logs = [], []
    with one_pass(model, slicer.count):
        for each in slices:
            with ExitStack() as stack:
                logs.append(stack.enter_context(_logs_held(model)))
                if each is not slices[-1] and hasattr(trainer.strategy, "block_backward_sync"):
                    stack.enter_context(trainer.strategy.block_backward_sync())
                results.append(compute(each))
    losses = [(each.weight, result.loss) for each, result in zip(slices, results) if result.loss is not None]
    _log(model, logs, slices, [result.loss for result in results], trainer.accumulate_grad_batches)
    whole = results[-1]
    whole.loss = sum(weight * loss for weight, loss in losses) if losses else None
    whole.extra = batches.joined([result.extra for result in results], [each.size for each in slices])
    return whole


@contextmanager
def _logs_held(model: Any) -> Iterator[Calls]:
    around(
        next(kind for kind in reversed(type(model).__mro__) if "log" in vars(kind)), "log", _holding, __name__
    )
    _held.append([])
    try:
        yield _held[-1]
    finally:
        _held.pop()


def _holding(log: Any, *args: Any, **kwargs: Any) -> Any:
    if not _held:
        return log(*args, **kwargs)
    call = dict(inspect.signature(log).bind(*args, **kwargs).arguments)
    call["value"] = call["value"].detach() if torch.is_tensor(call["value"]) else call["value"]
    call["log"] = log
    return _held[-1].append(call)


def _log(
    model: Any, logs: Sequence[Calls], slices: Sequence[Slice], losses: Sequence[Any], passes: int
) -> None:
    """Logs each name once for the batch, as the step would have."""
    named: Dict[str, List[Tuple[Dict[str, Any], Slice, Any]]] = {}
    for calls, each, loss in zip(logs, slices, losses):
        for call in calls:
            named.setdefault(call["name"], []).append((call, each, loss))
    before, model._current_fx_name = model._current_fx_name, "training_step"
    try:
        for found in named.values():
            call, sizes = dict(found[-1][0]), [each.size for _, each, _ in found]
            values = [one["value"] for one, _, _ in found]
            way = call.get("reduce_fx", "mean")
            way = getattr(way, "__name__", way)
            if all(
                torch.is_tensor(v) and loss is not None and v / passes == loss
                for v, (_, _, loss) in zip(values, found)
            ):
                call["value"] = sum(value * each.weight for value, (_, each, _) in zip(values, found))
            elif way in ("sum", "max", "min") and not isinstance(values[-1], torch.nn.Module):
                call["value"] = {"sum": sum, "max": max, "min": min}[way](values)  # type: ignore[operator]
            else:
                call["value"] = batches.joined(values, sizes)
            if call.get("batch_size") == sizes[-1]:
                call["batch_size"] = sum(sizes)
            call.pop("log")(call.pop("self"), **call)
    finally:
        model._current_fx_name = before
