"""Changes the ConfigProto wherever TensorFlow takes one. The script's own stays as it wrote it."""

import functools
from typing import Any, Callable

from ...features import install_feature
from ...imports import after_import
from ...patching import patch
from ..fraction import cap_argument
from . import private
from .library import v1

Change = Callable[[Any], None]


def change_everywhere(change: Change, by: str) -> None:
    """For the options of the allocator, which whatever first needs the devices settles for good."""
    changed = functools.partial(_changed, change)

    def install() -> None:
        from tensorflow.python.client import device_lib
        from tensorflow.python.eager.context import Context

        if isinstance(getattr(Context, "config", None), property):
            patch(Context, "config", lambda old: old.getter(lambda self: changed(old.fget(self))), by)
        else:  # before TensorFlow 1.14
            cap_argument(Context, "__init__", "config", changed, by)
        cap_argument(device_lib, "list_local_devices", "session_config", changed, by)
        _in_sessions(change, by)

    _with_tensorflow(install, by)


def change_in_sessions(change: Change, by: str) -> None:
    _with_tensorflow(lambda: _in_sessions(change, by), by)


def _with_tensorflow(install: Callable[[], None], by: str) -> None:
    def hook(_: Any) -> None:
        install_feature(by, private.CONFIG, install)

    after_import("tensorflow", hook)


def _in_sessions(change: Change, by: str) -> None:
    from tensorflow.python.eager.context import context

    def changed(config: Any) -> Any:
        # With none, the session would take the context's, which must not be lost.
        return _changed(change, getattr(context(), "config", None) if config is None else config)

    cap_argument(v1().Session.__base__, "__init__", "config", changed, by)


def _changed(change: Change, config: Any) -> Any:
    copy = v1().ConfigProto()
    if config is not None and not isinstance(config, type(copy)):
        return config  # TensorFlow's own error is the clearest
    if config is not None:
        copy.CopyFrom(config)
    change(copy)
    return copy
