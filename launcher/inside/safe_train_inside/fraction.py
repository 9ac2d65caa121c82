"""Caps the share of each card that TensorFlow, PyTorch or JAX may take. A lower cap of the script's stays."""

import functools
import inspect
import os
from typing import Any, Callable, Dict, NamedTuple

from . import notes
from .imports import after_import

_JAX_VARIABLES = ("XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION")
_JAX_DEFAULT = 0.75


class Cap(NamedTuple):
    fraction: float
    card_mib: int  # 0 if unknown


def install(orders: Dict[str, Any]) -> None:
    cap = Cap(orders["memory_fraction"], orders["card_mib"])
    # The rougher variables that the launcher set in case this code did not load.
    for name in orders["stand_ins"]:
        os.environ.pop(name, None)
    hooks = {
        "tensorflow.python.eager.context": _cap_eager,
        "tensorflow.python.client.session": _cap_sessions,
        "tensorflow.python.client.device_lib": _cap_device_listing,
        "torch": _cap_torch,
        "jaxlib": _cap_jax,
        "jax._src.xla_bridge": _cap_jax_backends,
    }
    for module, hook in hooks.items():
        after_import(module, functools.partial(hook, cap))


def _capped(config: Any, cap: Cap) -> Any:
    """A copy of a ConfigProto, so that the script's own stays as it wrote it."""
    from tensorflow.core.protobuf import config_pb2

    if config is not None and not isinstance(config, config_pb2.ConfigProto):
        return config  # TensorFlow's own error is the clearest
    capped = config_pb2.ConfigProto()
    if config is not None:
        capped.CopyFrom(config)
    options = capped.gpu_options
    if options.experimental.virtual_devices:
        _cap_virtual_devices(options.experimental.virtual_devices, cap)
    else:
        own = options.per_process_gpu_memory_fraction or 1
        options.per_process_gpu_memory_fraction = min(own, cap.fraction)
    return capped


def _cap_virtual_devices(cards: Any, cap: Cap) -> None:
    """TensorFlow refuses a fraction beside a script's `memory_limit`, so that is lowered instead."""
    most = cap.fraction * cap.card_mib
    for card in cards:
        limits = list(card.memory_limit_mb)
        if most and not limits:
            card.memory_limit_mb.append(most)
        elif 0 < most < sum(limits):
            card.memory_limit_mb[:] = [limit * most // sum(limits) for limit in limits]


def _with_capped(function: Callable[..., Any], parameter: str, change: Callable[[Any], Any]) -> Any:
    signature = inspect.signature(function)
    if parameter not in signature.parameters:
        return function

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = signature.bind(*args, **kwargs)
        call.arguments[parameter] = change(call.arguments.get(parameter))
        return function(*call.args, **call.kwargs)

    return wrapper


def _cap_eager(cap: Cap, module: Any) -> None:
    # Virtual devices would do it too, but they make a later set_memory_growth raise.
    context = module.Context
    if isinstance(getattr(context, "config", None), property):
        read = context.config.fget
        context.config = context.config.getter(lambda self: _capped(read(self), cap))
    else:  # before TensorFlow 1.14
        context.__init__ = _with_capped(context.__init__, "config", lambda config: _capped(config, cap))
    notes.note("fraction", framework="TensorFlow")


def _cap_sessions(cap: Cap, module: Any) -> None:
    def change(config: Any) -> Any:
        if config is None:  # the session would take the context's, which must not be lost
            from tensorflow.python.eager import context

            config = getattr(context.context(), "config", None)
        return _capped(config, cap)

    module.BaseSession.__init__ = _with_capped(module.BaseSession.__init__, "config", change)


def _cap_device_listing(cap: Cap, module: Any) -> None:
    # Listing the devices creates their allocator, whose limit no later session can change.
    module.list_local_devices = _with_capped(
        module.list_local_devices, "session_config", lambda config: _capped(config, cap)
    )


def _cap_torch(cap: Cap, torch: Any) -> None:
    cuda = torch.cuda
    set_fraction = cuda.set_per_process_memory_fraction

    def cap_cards() -> None:
        # Capping a card may open it, so a rank keeps to its own.
        rank = os.environ.get("LOCAL_RANK", "")
        cards = range(cuda.device_count())
        for card in [int(rank)] if rank.isdigit() and int(rank) in cards else cards:
            set_fraction(float(cap.fraction), card)

    # Run when the job first uses CUDA. Starting CUDA any earlier would break forked workers.
    cuda._lazy_call(cap_cards)
    cuda.set_per_process_memory_fraction = cuda.memory.set_per_process_memory_fraction = _with_capped(
        set_fraction, "fraction", lambda asked: min(asked, float(cap.fraction))
    )
    notes.note("fraction", framework="PyTorch")


def _cap_jax(cap: Cap, _: Any = None) -> None:
    # JAX refuses both variables at once, and every version reads the second.
    asked = [os.environ.pop(name, "") for name in _JAX_VARIABLES]
    os.environ[_JAX_VARIABLES[1]] = str(min(float(asked[0] or asked[1] or _JAX_DEFAULT), cap.fraction))


def _cap_jax_backends(cap: Cap, module: Any) -> None:
    """A script may set its own variable after it imports JAX, up to its first computation."""
    backends = module.backends

    @functools.wraps(backends)
    def capped_backends() -> Any:
        _cap_jax(cap)
        return backends()

    module.backends = capped_backends
    notes.note("fraction", framework="JAX")
