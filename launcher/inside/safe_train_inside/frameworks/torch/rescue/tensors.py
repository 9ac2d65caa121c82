"""The few things that every part asks of a tensor."""

import contextlib
from collections.abc import Mapping
from typing import Any, Iterator, List, Tuple

import torch

Layout = Tuple[Any, int, Any, Any]  # dtype, offset, shape and strides
OutOfMemory: Any = torch.cuda.OutOfMemoryError

_core = torch._C
_UNTOUCHED = (
    _core._dispatch_tls_local_include_set(),
    _core._dispatch_tls_local_exclude_set() | _core.DispatchKeySet(_core.DispatchKey.Python),
)


@contextlib.contextmanager
def aside() -> Iterator[None]:
    """For our own work, which no gradient, autocast, mode or guard may see."""
    with torch.inference_mode(False), torch.no_grad(), _core.DisableTorchFunction():  # noqa: SIM117
        with _core._ForceDispatchKeyGuard(*_UNTOUCHED):
            yield


def tensors(value: Any, depth: int = 5) -> List[Any]:
    """Also those in a graph's or a batch's own class."""
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, Mapping):
        value = value.values()
    elif not isinstance(value, (list, tuple)):
        if not type(value).__dictoffset__ or callable(value) or depth < 3:
            return []
        value = vars(value).values()
    return [tensor for item in value for tensor in tensors(item, depth - 1)] if depth else []


def is_plain(tensor: Any) -> bool:
    """Whether its storage and its layout say all there is to say about it."""
    return bool(
        type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and tensor.layout is torch.strided
        and (tensor.is_cuda or tensor.is_cpu)
        and not (tensor.is_conj() or tensor.is_neg() or tensor.is_nested or tensor.is_quantized)
        and not (tensor._is_zerotensor() or torch._is_functional_tensor(tensor))
        and _core._has_storage(tensor)
    )


def address(tensor: Any) -> int:
    """Equal for tensors that share their memory."""
    return int(tensor.untyped_storage()._cdata)


def size_of(tensor: Any) -> int:
    """The bytes of all the memory that it is a part of."""
    return int(tensor.untyped_storage().nbytes())


def holders(tensor: Any) -> int:
    """How many tensors share this one's memory, itself included."""
    storage = tensor.untyped_storage()  # and this object holds it too
    return int(_core._storage_Use_Count(storage._cdata)) - 1


def layout_of(tensor: Any) -> Layout:
    return tensor.dtype, tensor.storage_offset(), tensor.shape, tensor.stride()


def laid_out(storage: Any, layout: Layout) -> Any:
    return torch.empty(0, dtype=layout[0], device=storage.device).set_(storage, *layout[1:])


def as_bytes(storage: Any) -> Any:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
