"""Caps the share of each card that TensorFlow may take."""

from typing import Any

from ... import notes
from ...patching import patch
from ...protocol import Fraction, Orders
from ..fraction import Cap, cap_argument, install_cap


def install(orders: Orders) -> None:
    install_cap(
        orders,
        {
            "tensorflow.python.eager.context": _cap_eager,
            "tensorflow.python.client.session": _cap_sessions,
            "tensorflow.python.client.device_lib": _cap_device_listing,
        },
    )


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


def _cap_eager(cap: Cap, module: Any) -> None:
    # Virtual devices would do it too, but they make a later set_memory_growth raise.
    context = module.Context
    if isinstance(getattr(context, "config", None), property):
        patch(
            context, "config", lambda old: old.getter(lambda self: _capped(old.fget(self), cap)), "fraction"
        )
    else:  # before TensorFlow 1.14
        cap_argument(context, "__init__", "config", lambda config: _capped(config, cap))
    notes.send(Fraction(framework="TensorFlow"))


def _cap_sessions(cap: Cap, module: Any) -> None:
    def change(config: Any) -> Any:
        if config is None:  # the session would take the context's, which must not be lost
            from tensorflow.python.eager import context

            config = getattr(context.context(), "config", None)
        return _capped(config, cap)

    cap_argument(module.BaseSession, "__init__", "config", change)


def _cap_device_listing(cap: Cap, module: Any) -> None:
    # Listing the devices creates their allocator, whose limit no later session can change.
    cap_argument(module, "list_local_devices", "session_config", lambda config: _capped(config, cap))
