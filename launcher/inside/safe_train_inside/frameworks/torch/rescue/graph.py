"""Takes charge of what autograd has saved.

Nothing is hooked until an allocation has failed. The graph that exists by then is adopted as it stands.
"""

import contextlib
from typing import Any, Dict, Iterable, List

import torch

from ....patching import patch
from .saved import SMALL, Saved
from .tensors import is_plain, size_of

_SEEN = "safe-train"
_fields: Dict[type, List[str]] = {}
_adopting = False


class _Hooked(Exception):
    """A tensor that the job's own hooks look after was asked for."""


def install(by: str) -> None:
    """Older releases cannot be asked whether a saved tensor has hooks, so the hooks say so themselves."""

    def telling(init: Any) -> Any:
        def __init__(self: Any, pack_hook: Any, unpack_hook: Any) -> None:
            def unpack(packed: Any) -> Any:
                if _adopting:
                    raise _Hooked
                return unpack_hook(packed)

            init(self, pack_hook, unpack)

        return __init__

    if not hasattr(torch._C._autograd.SavedTensor, "unpack_hook"):
        patch(torch.autograd.graph.saved_tensors_hooks, "__init__", telling, by)


def makers(objects: Iterable[Any]) -> List[Any]:
    """The nodes that made the tensors among these."""
    nodes = []
    for each in objects:
        if issubclass(type(each), torch.Tensor):
            with contextlib.suppress(RuntimeError):  # a view whose base has changed
                nodes.append(each.grad_fn)
    return nodes


def adopt(nodes: Iterable[Any]) -> None:
    """What these nodes have saved, and the nodes before them."""
    global _adopting
    todo = list(nodes)
    _adopting = True
    try:
        while todo:
            node = todo.pop()
            if node is None or _SEEN in node.metadata:
                continue
            node.metadata[_SEEN] = True
            todo += [before for before, _ in node.next_functions]
            if type(node) not in _fields:
                _fields[type(node)] = _fields_of(node)
            for field in _fields[type(node)]:
                # It may be freed, or changed in place: autograd will say so itself.
                with contextlib.suppress(RuntimeError, _Hooked):
                    _adopt_field(node, field)
    finally:
        _adopting = False


def _fields_of(node: Any) -> List[str]:
    if getattr(getattr(node, "_forward_cls", None), "clear_saved_tensors_on_access", False):
        return []
    return [name for name in dir(node) if name.startswith("_raw_saved_")]


def _adopt_field(node: Any, field: str) -> None:
    places, age = _several(getattr(node, field)), node._sequence_nr()
    if any(getattr(place, "unpack_hook", None) for place in places):
        return
    is_custom = isinstance(node, torch.autograd.function.BackwardCFunction)
    values = _several(node.saved_tensors if is_custom else getattr(node, field[len("_raw") :]))
    for place, tensor in zip(places, values):
        if type(tensor) is torch.Tensor and is_plain(tensor) and size_of(tensor) >= SMALL:
            # Autograd keeps an input itself, and an output without the link to its node.
            place.register_hooks(_packer([] if tensor.grad_fn is node else [tensor], age), Saved.unpack)


def _packer(original: List[Any], age: int) -> Any:
    return lambda copy: Saved(original.pop(), age, shared=True) if original else Saved(copy.detach(), age)


def _several(value: Any) -> Any:
    return value if isinstance(value, (tuple, list)) else [value]
