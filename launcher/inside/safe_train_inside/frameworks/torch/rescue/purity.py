"""Whether calling a module does nothing but return its result, so that it may be called again."""

import gc
import pickle
import random
import sys
from typing import Any, Callable, Dict, List

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode

from . import card
from .rows import Refused
from .tensors import address, is_plain, tensors

_TRUSTED = ("torch", "transformers")  # their hooks keep nothing but tensors, and that we see
_NUMBERS = (type(None), bool, int, float, str)


def check_hooks(module: Any) -> None:
    everywhere = torch.nn.modules.module
    tables = [everywhere._global_forward_hooks, everywhere._global_forward_pre_hooks]
    tables += [table for each in module.modules() for table in (each._forward_hooks, each._forward_pre_hooks)]
    for hook in (hook for table in tables for hook in table.values()):
        if str(getattr(hook, "__module__", "")).partition(".")[0] not in _TRUSTED:
            raise Refused("a forward hook would be called for each slice")


def check_call(call: Callable[..., Any], args: Any, kwargs: Any) -> bool:
    """Returns whether the call computes in half precision."""
    with _Inspection(tensors((args, kwargs))) as seen:
        call(*args, **kwargs)
    if seen.refusal:  # the model has caught it
        raise Refused(seen.refusal)
    if seen.kept():
        gc.collect()
    if seen.kept():
        raise Refused("the model keeps something of each batch")
    return bool(seen.is_half)


def state(module: Any) -> Dict[str, Any]:
    """By what it means if it changes."""
    devices = {torch.device("cpu"), *(each.device for each in module.parameters())}
    numpy = sys.modules.get("numpy.random")
    generators = [card.generator(each).get_state().tolist() for each in sorted(devices, key=str)]
    dice = generators, random.getstate(), numpy and pickle.dumps(numpy.get_state(legacy=False))
    attributes = [
        (name, value if isinstance(value, _NUMBERS) else len(value))
        for each in module.modules()
        for name, value in vars(each).items()
        if isinstance(value, (*_NUMBERS, list, dict, set))
    ]
    return {"the model draws random numbers": dice, "the model changes its own attributes": attributes}


class _Inspection(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, inputs: List[Any]) -> None:
        super().__init__()
        self.is_half = False
        self.refusal = ""
        self._inputs = set(map(address, inputs))
        self._made: Dict[int, Any] = {}
        self._derived = set(self._inputs)  # from the batch

    def kept(self) -> bool:
        return any(not self._made[each].expired() for each in self._derived - self._inputs)

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if "c10d" in operator.namespace:
            self._refuse("the model talks to other ranks")
        for place, each in enumerate(operator._schema.arguments):
            if each.alias_info and each.alias_info.is_write:
                for tensor in filter(is_plain, tensors(args[place:][:1] or kwargs.get(each.name))):
                    if address(tensor) not in self._made:
                        self._refuse("the model writes to its input, or to a state of its own")
        result = operator(*args, **kwargs)
        operands = {address(each) for each in tensors((args, kwargs)) if is_plain(each)}
        for each in filter(is_plain, tensors(result)):
            self.is_half = self.is_half or each.dtype in (torch.float16, torch.bfloat16)
            if address(each) not in operands or operator is torch.ops.aten.lift_fresh.default:
                self._made[address(each)] = StorageWeakRef(each.untyped_storage())
            if address(each) in self._made and not operands.isdisjoint(self._derived):
                self._derived.add(address(each))
        return result

    def _refuse(self, why: str) -> None:
        self.refusal = why
        raise Refused(why)
