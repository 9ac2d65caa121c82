"""Lets us stand between autograd and each operator's kernel.

A TorchDispatchMode could stand there too, but under one PyTorch takes other formulas for some operators,
and a healthy job's bits would change. A dispatch key that nothing else uses is not noticed. It reaches
autograd's threads, and leaves views, collectives and other libraries' operators alone.
"""

import traceback
from typing import Any, Callable, Dict, List, Sequence

import torch

from ....patching import patch
from .operators import Operator

Run = Callable[[Operator, Sequence[Any], Dict[str, Any]], Any]

_NAME = "Fake"  # kept for torchdistx; PyTorch's own fake tensors do not use it
_KERNELS = ("CPU", "CUDA", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")
_LEFT_ALONE = ("aten::set_", "aten::_unsafe_view", "aten::record_stream", "aten::_local_scalar_dense")

_core = torch._C
_key = _core._dispatch_key_parse(_NAME)
_registrations: List[Any] = []


def is_free() -> bool:
    taken = _core._dispatch_get_registrations_for_dispatch_key(_NAME)
    return bool(_registrations) or not (taken or _core._dispatch_has_backend_fallback(_key))


def register(run: Run) -> None:
    """From here on, `run` is given each operator that a thread calls while it is `switch`ed on."""
    if _registrations:
        return
    every, aten = (_core._dispatch_library("IMPL", space, _NAME) for space in ("_", "aten"))
    _registrations.extend([every, aten])
    every.fallback_fallthrough()
    # Operators such as `cond` are dispatched in Python, which knows no way round our key.
    patch(torch._ops, "_compute_keyset", lambda old: lambda *args: old(*args).remove(_key), __name__)
    registered = _core._dispatch_get_registrations_for_dispatch_key
    names = {name for kernel in _KERNELS for name in registered(kernel)}
    keys = _core.DispatchKeySet(_key)
    for name in names - set(registered("CompositeImplicitAutograd")):
        if name.startswith("aten::") and _allocates(name):
            aten.impl(name, _key, _kernel(name, keys, run))


def switch(on: bool) -> None:
    """For this thread, and for the backward passes that it starts."""
    if _registrations:
        _core._dispatch_tls_set_dispatch_key_included(_key, on)


def _allocates(name: str) -> bool:
    packet, _, overload = name.partition(".")
    returns = _core._get_schema(packet, overload).returns
    return packet not in _LEFT_ALONE and not any(e.alias_info and not e.alias_info.is_write for e in returns)


def _kernel(name: str, keys: Any, run: Run) -> Callable[..., Any]:
    below, unseen = _core._ExcludeDispatchKeyGuard, _core.DisableTorchFunction
    operator = None

    def kernel(*args: Any, **kwargs: Any) -> Any:
        nonlocal operator
        with below(keys), unseen():
            operator = operator or Operator(name)
            try:
                return run(operator, args, kwargs)
            except Exception as error:
                if not _is_the_operators(error):
                    raise
                error.__traceback__ = None  # so that the traceback ends at the job's line, as it would bare
                raise

    return kernel


def _is_the_operators(error: Exception) -> bool:
    """As a wrong shape is. An error that quotes a declaration is about how we passed the arguments on."""
    innermost, _ = list(traceback.walk_tb(error.__traceback__))[-1]
    return innermost.f_code is Operator.run.__code__ and "Declaration: aten::" not in str(error)
