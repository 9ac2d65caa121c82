"""What an object keeps by itself from one step to the next."""

import sys
from collections import defaultdict
from contextlib import contextmanager
from typing import Any, Dict, Iterator, List, Sequence

torch: Any = sys.modules["torch"]
_DEEPEST = 2
_SAMPLE = 4096
_LONG = 1000


def sample(tensor: Any) -> Any:
    """Some entries from all over a tensor, on the host."""
    flat = tensor.detach().reshape(-1)
    return flat[:: len(flat) // _SAMPLE + 1].cpu().double()


def checksum(tensor: Any) -> str:
    if tensor.layout != torch.strided or tensor.is_meta or tensor.is_complex() or tensor.is_quantized:
        return ""
    values = sample(tensor)
    return repr(float((values * torch.arange(1, len(values) + 1, device="cpu")).sum()))


def numbers(owner: Any) -> Dict[str, str]:
    """Its attributes that are numbers or hold tensors. A module's weights and buffers are not among them."""
    found = {
        name: repr(value) if isinstance(value, (int, float)) else _held(value, _DEEPEST)
        for name, value in vars(owner).items()
        if name not in _MODULE and name not in ("trainer", "_trainer")
    }
    return {f"{type(owner).__name__}.{name}": text for name, text in found.items() if text}


def _held(value: Any, depth: int) -> str:
    if isinstance(value, torch.Tensor):
        return checksum(value)
    if isinstance(value, torch.nn.Module):
        value = list(value.parameters())
    if depth and isinstance(value, (dict, list, tuple)):
        items = list(value.values() if isinstance(value, dict) else value)
        return "".join(_held(item, depth - 1) for item in items[:2] + items[2:][-2:])
    return ""


def differences(before: Dict[str, str], after: Dict[str, str]) -> List[str]:
    return sorted(name for name in {*before, *after} if before.get(name) != after.get(name))


def is_metric(module: Any) -> bool:
    return any(kind.__module__.startswith("torchmetrics.") for kind in type(module).__mro__)


def _containers(value: Any, depth: int) -> Iterator[Any]:
    """Those that may collect a step's results. A long one is a data set."""
    if type(value) in (list, dict, defaultdict):
        yield value
        if depth and len(value) < _LONG:
            for item in value.values() if isinstance(value, dict) else value:
                yield from _containers(item, depth - 1)


def _members(container: Any) -> List[int]:
    return list(map(id, container.values() if isinstance(container, dict) else container))


@contextmanager
def kept(model: Any, trainers: Sequence[Any]) -> Iterator[None]:
    """Puts back their attributes, and the model's buffers, metrics and gradients, as they were."""
    owners = [*model.modules(), *trainers]
    containers = [(each, each.copy()) for owner in owners for each in _containers(vars(owner), 3)]
    contents = [
        (tensor, tensor.detach().to("cpu", copy=True))
        for tensor in [*(each for owner in owners for each in vars(owner).values()), *model.buffers()]
        if isinstance(tensor, torch.Tensor) and tensor.grad_fn is None and not tensor.is_meta
    ]
    gradients = [(weight, weight.grad) for weight in model.parameters()]
    try:
        yield
    finally:
        for container, old in containers:
            if _members(container) != _members(old):
                container.clear()
                (container.update if isinstance(old, dict) else container.extend)(old)
        for tensor, old in contents:
            if tensor.layout == torch.strided and not torch.equal(tensor.cpu(), old):
                tensor.data = old.to(tensor.device)
        for weight, gradient in gradients:
            weight.grad = gradient


_MODULE = frozenset(vars(torch.nn.Module()))
