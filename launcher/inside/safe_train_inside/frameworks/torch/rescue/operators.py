"""What is known of one of PyTorch's operators. One that may not repeat itself is never played again."""

import functools
from typing import Any, Dict, List, Sequence

import torch

from .storages import tensors_in

# Besides those that work number by number. None of them adds up in an order that varies.
_REPEATABLE = {
    *("mm", "addmm", "bmm", "baddbmm", "convolution", "embedding", "cat", "clone", "_to_copy", "mean", "sum"),
    *("native_layer_norm", "native_group_norm", "native_batch_norm", "cudnn_batch_norm", "_fused_rms_norm"),
    *("_softmax", "_log_softmax", "_safe_softmax", "gelu", "silu", "leaky_relu", "hardtanh", "hardswish"),
    *("max_pool2d_with_indices", "max_pool3d_with_indices", "avg_pool2d", "avg_pool3d", "constant_pad_nd"),
    *("upsample_nearest2d", "upsample_bilinear2d", "upsample_nearest3d", "upsample_trilinear3d"),
}
_STATISTICS = ("running_mean", "running_var")  # written by operators whose schema does not say so


class Operator:
    def __init__(self, overload: Any) -> None:
        namespace, name, *_ = str(overload).split(".")
        arguments = overload._schema.arguments
        self._places = {each.name: place for place, each in enumerate(arguments)}
        self._written = [each.name for each in arguments if each.alias_info and each.alias_info.is_write]
        self._is_attention = name.startswith("_scaled_dot_product") and "dropout_p" in self._places
        is_known = name.rstrip("_") in _REPEATABLE or torch.Tag.pointwise in overload.tags
        is_random = torch.Tag.nondeterministic_seeded in overload.tags
        self._repeats = namespace == "aten" and is_known and not is_random and self._written in ([], ["self"])

    def repeats(self, args: Sequence[Any], kwargs: Dict[str, Any]) -> bool:
        return not self._argument("dropout_p", args, kwargs) if self._is_attention else self._repeats

    def written(self, args: Sequence[Any], kwargs: Dict[str, Any]) -> List[Any]:
        return tensors_in([self._argument(name, args, kwargs) for name in self._written])

    def statistics(self, args: Sequence[Any], kwargs: Dict[str, Any]) -> List[Any]:
        return tensors_in(
            [self._argument(name, args, kwargs) for name in _STATISTICS if name in self._places]
        )

    def _argument(self, name: str, args: Sequence[Any], kwargs: Dict[str, Any]) -> Any:
        return args[self._places[name]] if self._places[name] < len(args) else kwargs.get(name)


known = functools.lru_cache(maxsize=None)(Operator)
