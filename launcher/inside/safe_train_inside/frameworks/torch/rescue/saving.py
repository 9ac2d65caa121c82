"""The hooks through which autograd saves its tensors. They give back just what autograd itself would."""

import contextlib
import sys
import threading
import weakref
from typing import Any, Iterator, Optional

import torch

from ....patching import around, patch
from ..hooks import is_tracing
from .activations import Activations, Block
from .storages import laid_out, layout_of, storage_of

# These read their own attributes from a saved weight, which any such hooks take away.
_NEED_ORIGINALS = ("megatron.core", "transformer_engine")
_CHANGED = "one of the variables needed for gradient computation has been modified by an inplace operation"


class Saved:
    def __init__(self, tensor: Any, block: Optional[Block]) -> None:
        self.block = block
        self.layout: Any = block and layout_of(tensor)
        # A tensor that was made by a node would keep that node alive, which keeps this alive.
        self.tensor = tensor if tensor.is_leaf and not block else tensor.detach()
        self.version = _version(tensor)
        self.swapped: Any = None
        if block:
            self.tensor.data = tensor.new_empty(0)  # it still counts the changes


class _Thread(threading.local):
    is_hooked = False
    is_ours = False  # the operators that it runs now are safe-train's own


class Saving:
    def __init__(self, activations: Activations) -> None:
        self._activations = activations
        self.thread = _Thread()
        self._hooks: Any = None
        self._by_tensor: Any = torch.utils.weak.WeakIdKeyDictionary()

    @staticmethod
    def obstacle() -> str:
        if any(name in sys.modules for name in _NEED_ORIGINALS):
            return (
                "the job uses Megatron or Transformer Engine, which keep their activations in their own way"
            )
        probe = torch.empty(1, device="cpu")
        is_new = hasattr(torch, "compiler") and weakref.ref(probe.untyped_storage())() is not None
        return "" if is_new else f"that needs PyTorch 2.2 or later, and this is {torch.__version__}"

    def hook_this_thread(self) -> None:
        """For good, since no later moment is known to be outside the job's own hooks."""
        if self._hooks is None:
            unseen = torch.compiler.disable
            self._hooks = torch.autograd.graph.saved_tensors_hooks(unseen(self._pack), unseen(self._unpack))
            around(torch.autograd.graph, "disable_saved_tensors_hooks", self._stepping_aside, __name__)
            patch(torch.Tensor, "data", self._watching_swaps, __name__)
        # Autograd's own threads, which Python calls dummies, forget their hooks after each node.
        if not self.thread.is_hooked and not threading.current_thread().name.startswith("Dummy"):
            self.thread.is_hooked = True
            self._hooks.__enter__()

    @contextlib.contextmanager
    def own_work(self) -> Iterator[None]:
        with self._activations.lock, torch.no_grad():
            before, self.thread.is_ours = self.thread.is_ours, True
            try:
                yield
            finally:
                self.thread.is_ours = before

    def _pack(self, tensor: Any) -> Saved:
        with self.own_work():
            storage, activations = storage_of(tensor), self._activations
            if storage is not None and isinstance(tensor, torch.nn.Parameter):
                activations.lasting.add(storage)
            stays = storage is None or storage in activations.lasting or is_recorded()
            saved = Saved(tensor, None if stays else activations.block_of(storage))
            self._by_tensor.setdefault(tensor, weakref.WeakSet()).add(saved)
            if not stays:
                activations.make_room()
            return saved

    def _unpack(self, saved: Saved) -> Any:
        if _version(saved.tensor) != saved.version:
            raise RuntimeError(_CHANGED)
        if saved.swapped is not None or not saved.block:
            return saved.tensor if saved.swapped is None else saved.swapped
        with self.own_work():
            storage = self._activations.fetch(saved.block)
            self._activations.fetch_ahead(saved.block)
            return laid_out(storage, saved.layout)

    def _watching_swaps(self, plain: Any) -> Any:
        """After `x.data = y`, the nodes that took x in read y. The node that made x reads what it made."""

        def swap(tensor: Any, value: Any) -> None:
            plain.__set__(tensor, value)
            for saved in list(self._by_tensor.get(tensor, ())):
                saved.swapped = tensor.detach()
                if tensor.grad_fn is not None:
                    _unswap_while_running(tensor.grad_fn, weakref.ref(saved))

        return property(plain.__get__, swap)

    @contextlib.contextmanager
    def _stepping_aside(self, original: Any, message: str) -> Iterator[None]:
        """`torch.func` refuses to work under any hooks."""
        with contextlib.ExitStack() as stack:
            if self.thread.is_hooked:
                self._hooks.__exit__()
                self.thread.is_hooked = False
                stack.callback(self.hook_this_thread)
            with original(message):
                yield


def is_recorded() -> bool:
    """By a CUDA graph or a tracer, which would record our work too."""
    return bool(torch.cuda.is_current_stream_capturing() or is_tracing(torch))


def _unswap_while_running(node: Any, reference: Any) -> None:
    def exchange(*_: Any) -> None:
        saved = reference()
        if saved is not None:
            saved.swapped, aside[0] = aside[0], saved.swapped

    aside = [None]
    node.register_prehook(exchange)
    node.register_hook(exchange)


def _version(tensor: Any) -> int:
    return 0 if tensor.is_inference() else int(getattr(tensor, "_version", 0))
