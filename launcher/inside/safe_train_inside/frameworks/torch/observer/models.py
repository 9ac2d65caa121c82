"""Facts about a model, its input and its optimiser."""

import numbers
from collections.abc import Mapping
from typing import Any, Iterable, Iterator, Optional

_DEEPEST = 4


def batch(torch: Any, module: Any, args: Any, kwargs: Any, loaded: Optional[int]) -> Optional[int]:
    """The examples in a call's arguments, or None in doubt. `loaded` is the latest loader's batch size."""
    tensor = next((each for each in _tensors(torch, (args, kwargs), _DEEPEST) if each.dim()), None)
    if tensor is None or _is_transformed(torch, tensor):
        return None
    first = tuple(tensor.shape)
    if first[0] == loaded:
        return loaded
    if args and isinstance(args[0], (list, tuple)) and (len(args[0]) == loaded or len(first) == 3):
        return loaded if len(args[0]) == loaded else None  # a detector takes a list of images
    if len(first) > 1 and any(getattr(layer, "batch_first", None) is False for layer in module.modules()):
        return loaded if first[1] == loaded else None  # the sequence may come first
    return first[0] if isinstance(first[0], int) else None


def _is_transformed(torch: Any, tensor: Any) -> bool:
    """`vmap` hides an axis. Its tensors have no memory of their own."""
    try:
        return tensor.layout is torch.strided and tensor.data_ptr() is None
    except RuntimeError:
        return True


def _tensors(torch: Any, value: Any, depth: int) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        if not getattr(value, "is_nested", False):
            yield value
    elif depth and isinstance(value, (Mapping, list, tuple)) and not hasattr(value, "batch_sizes"):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors(torch, item, depth - 1)


def trainable_size(torch: Any, module: Any) -> int:
    lazy = getattr(torch.nn.parameter, "UninitializedParameter", ())
    return sum(1 if isinstance(p, lazy) else p.numel() for p in module.parameters() if p.requires_grad)


def is_optimised(module: Any, optimisers: Iterable[Any]) -> bool:
    held = {id(p) for optimiser in optimisers for group in optimiser.param_groups for p in group["params"]}
    return any(id(weight) in held for weight in module.parameters())


def learning_rate(optimiser: Any) -> Optional[float]:
    rate = optimiser.param_groups[0].get("lr") if optimiser.param_groups else None
    return float(rate) if isinstance(rate, numbers.Real) or hasattr(rate, "item") else None  # type: ignore[arg-type]


def has_batch_statistics(module: Any) -> bool:
    return any(
        _is(layer, "BatchNorm")
        and not _is(layer, "Frozen")
        and (getattr(layer, "training", True) or getattr(layer, "running_mean", 0) is None)
        for layer in module.modules()
    )


def has_dropout(module: Any) -> bool:
    return any(
        _is(layer, "Dropout") and getattr(layer, "training", False) and getattr(layer, "p", 0)
        for layer in module.modules()
    )


def _is(layer: Any, kind: str) -> bool:
    """By name, which also holds for TorchScript and for other libraries' layers."""
    names = [each.__name__ for each in type(layer).__mro__]
    return any(kind in name for name in [*names, str(getattr(layer, "original_name", ""))])


def random_state(torch: Any) -> Optional[bytes]:
    """It differs after any random draw, also by a function such as `F.dropout`."""
    try:
        states = [torch.get_rng_state()]
        if torch.cuda.is_initialized():
            states.append(torch.cuda.get_rng_state())
        return b"".join(bytes(state.tolist()) for state in states)
    except Exception:  # under a transform, or with no memory left
        return None
