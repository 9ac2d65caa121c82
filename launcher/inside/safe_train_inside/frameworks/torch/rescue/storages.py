"""The few things that every part asks of a tensor's memory."""

from typing import Any, List, Optional, Tuple

import torch

Layout = Tuple[Any, int, Any, Any]  # dtype, offset, shape and strides


def storage_of(tensor: Any) -> Optional[Any]:
    """Its memory on a card, if that and its layout say all there is to say about it."""
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or not tensor.is_cuda:
        return None
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
        return None
    try:
        storage = tensor.untyped_storage()
        return None if tensor.is_conj() or tensor.is_neg() or not storage.data_ptr() else storage
    except RuntimeError:  # one of torch.func's wrappers
        return None


def layout_of(tensor: Any) -> Layout:
    return tensor.dtype, tensor.storage_offset(), tensor.shape, tensor.stride()


def laid_out(storage: Any, layout: Layout) -> Any:
    return torch.empty(0, dtype=layout[0], device=storage.device).set_(storage, *layout[1:])


def as_bytes(storage: Any) -> Any:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


def tensors_in(value: Any) -> List[Any]:
    if isinstance(value, (dict, list, tuple)):
        items = list(value.values() if isinstance(value, dict) else value)
        return [tensor for item in items for tensor in tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) else []
