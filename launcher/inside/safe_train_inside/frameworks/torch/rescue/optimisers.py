"""Keeps an optimiser's state on the host, and brings it back a few parameters at a time for the update.

PyTorch's own optimisers treat each parameter by itself, so the update is the same in any grouping.
"""

import weakref
from typing import Any, Callable, Iterable, Iterator, List, NamedTuple, Set

import torch
from torch.utils.weak import WeakIdKeyDictionary

from . import card, host, saved
from .tensors import aside, holders, is_plain, laid_out, layout_of

_KNOWN = ("Adadelta", "Adagrad", "Adam", "Adamax", "AdamW", "NAdam", "RAdam", "RMSprop", "SGD")
_PIECES = 16


class _Away(NamedTuple):
    device: Any
    room: host.Room


away: Any = WeakIdKeyDictionary()  # by the tensor
known: "weakref.WeakSet[Any]" = weakref.WeakSet()  # the optimisers whose state may be moved
moved = False
_in_use: Set[int] = set()  # the parameters that are being updated


def in_pieces(optimiser: Any, args: Any, kwargs: Any, wanted: Callable[[], bool]) -> Any:
    """The arguments for a step that, if `wanted` once its closure has run, goes piece by piece."""
    kind = type(optimiser)
    if kind.__name__ not in _KNOWN or getattr(torch.optim, kind.__name__) is not kind:
        return None
    known.add(optimiser)
    given = args[1] if len(args) > 1 else kwargs.get("closure")

    def closure() -> Any:
        loss = None if given is None else given()
        if wanted() or away:
            optimiser.param_groups = _Pieces(optimiser)
        return loss

    if len(args) > 1:
        return (args[0], closure, *args[2:]), kwargs
    return args, {**kwargs, "closure": closure}


class _Pieces(List[Any]):
    """Stands in for `param_groups` until the step begins to go through them, which it does next."""

    def __init__(self, optimiser: Any) -> None:
        super().__init__(optimiser.param_groups)
        self._optimiser, self._groups = optimiser, optimiser.param_groups

    def __iter__(self) -> Iterator[Any]:
        state, groups = self._optimiser.state, self._groups
        self._optimiser.param_groups = groups
        most = sum(each.numel() for group in groups for each in group["params"]) / _PIECES
        try:
            for group in groups:
                for piece in _split(group["params"], most):
                    _in_use.clear()
                    _in_use.update(map(id, piece))
                    if away:
                        fetch([value for each in piece for value in state.get(each, {}).values()])
                    yield {**group, "params": piece}
        finally:
            _in_use.clear()


def _split(parameters: List[Any], most: float) -> Iterator[List[Any]]:
    # On a card, one gradient with odd strides sends its whole group through other kernels.
    grads = [(each, each.grad) for each in parameters if each.grad is not None]
    is_even = all(is_plain(grad) and grad.stride() == each.stride() for each, grad in grads)
    piece: List[Any] = []
    size = 0
    for parameter in parameters:
        if piece and size + parameter.numel() > most and (is_even or moved):
            yield piece
            piece, size = [], 0
        piece.append(parameter)
        size += parameter.numel()
    yield piece


def fetch(values: Iterable[Any]) -> None:
    """Brings back those that are away."""
    for value in values:
        if isinstance(value, torch.Tensor) and value in away:
            _fetch(value, away[value].device)


def _fetch(tensor: Any, device: Any) -> None:
    with saved.lock, aside():
        storage = saved.insisting(lambda: card.to_device(tensor.untyped_storage(), device))
        tensor.data = laid_out(storage, layout_of(tensor))
        del away[tensor]


def move_out(spared: Iterable[Any] = ()) -> int:
    """Moves half of the state that is not in use. Returns the bytes freed."""
    global moved
    staying = {*map(id, away), *map(id, spared)}
    found = [
        value
        for optimiser in known
        for parameter, state in list(optimiser.state.items())
        if id(parameter) not in _in_use and isinstance(state, dict)
        for value in state.values()
        if type(value) is torch.Tensor and id(value) not in staying and is_plain(value) and card.holds(value)
        if value.nbytes >= saved.SMALL and holders(value) == 1 and not value.requires_grad
    ]
    half, freed = sum(value.nbytes for value in found) / 2, 0
    for value in found:  # the first parameters have just been updated, and are needed last
        room = saved.on_host(value) if freed < half else None
        if room:
            away[value] = _Away(value.device, room)
            value.data = laid_out(room.storage, layout_of(value))
            freed, moved = freed + value.nbytes, True
    return freed
