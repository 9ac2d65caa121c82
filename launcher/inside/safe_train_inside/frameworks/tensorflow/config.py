"""Changes the ConfigProto wherever TensorFlow takes one. The script's own stays as it wrote it."""

import functools
from typing import Any, Callable

from ...imports import after_import
from ...patching import patch
from ..fraction import cap_argument

Change = Callable[[Any], None]


def change_everywhere(change: Change, by: str) -> None:
    """For the options of the allocator, which whatever first needs the devices settles for good."""
    changed = functools.partial(_changed, change)

    def in_context(module: Any) -> None:
        context = module.Context
        if isinstance(getattr(context, "config", None), property):
            patch(context, "config", lambda old: old.getter(lambda self: changed(old.fget(self))), by)
        else:  # before TensorFlow 1.14
            cap_argument(context, "__init__", "config", changed, by)

    after_import("tensorflow.python.eager.context", in_context)
    after_import(
        "tensorflow.python.client.device_lib",
        lambda module: cap_argument(module, "list_local_devices", "session_config", changed, by),
    )
    change_in_sessions(change, by)


def change_in_sessions(change: Change, by: str) -> None:
    def changed(config: Any) -> Any:
        if config is None:  # the session would take the context's, which must not be lost
            from tensorflow.python.eager import context

            config = getattr(context.context(), "config", None)
        return _changed(change, config)

    after_import(
        "tensorflow.python.client.session",
        lambda module: cap_argument(module.BaseSession, "__init__", "config", changed, by),
    )


def _changed(change: Change, config: Any) -> Any:
    from tensorflow.core.protobuf import config_pb2

    if config is not None and not isinstance(config, config_pb2.ConfigProto):
        return config  # TensorFlow's own error is the clearest
    copy = config_pb2.ConfigProto()
    if config is not None:
        copy.CopyFrom(config)
    change(copy)
    return copy
