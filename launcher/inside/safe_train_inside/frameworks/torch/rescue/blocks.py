"""Chooses, from the module tree, where a forward pass is cut into blocks. Any choice is exact."""

import collections
import math
from typing import Any, List

import torch

_LONG = 12  # layers in a row that are too many for one block
_LISTS = (torch.nn.ModuleList, torch.nn.ModuleDict)  # which are never called


def ends(module: Any) -> List[Any]:
    """The modules at whose end a block ends."""
    if _is_declared(module):
        return [module]
    children = list(module.children())
    layers = [child for child in children if not _is_composite(child)]
    if not (isinstance(module, _LISTS) or any(map(_needs_cutting, module.modules()))):
        return [module]
    found = [end for child in children if _is_composite(child) for end in ends(child)]
    if len(layers) > _LONG or isinstance(module, _LISTS):
        every = max(1, round(math.sqrt(len(layers))))
        found += layers[every - 1 :: every]
    return found


def _is_declared(module: Any) -> bool:
    """Transformers marks the blocks of its own gradient checkpointing."""
    return any(kind.__name__ == "GradientCheckpointingLayer" for kind in type(module).__mro__)


def _is_composite(module: Any) -> bool:
    return bool(module._modules) and next(module.parameters(), None) is not None


def _needs_cutting(module: Any) -> bool:
    """Whether it holds a run of like blocks, or a long row of layers."""
    children = list(module.children())
    kinds = collections.Counter(type(child) for child in children if _is_composite(child))
    is_run = len(children) > 1 and isinstance(module, _LISTS)
    return is_run or len(children) > _LONG or any(count > 1 for count in kinds.values())
