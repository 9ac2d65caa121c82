"""What the frameworks share in capping their part of a card. A lower cap of the script's stays."""

import functools
import inspect
import os
from typing import Any, Callable, Dict, NamedTuple

from .. import events
from ..imports import after_import
from ..patching import patch
from ..protocol import JobConfig


class Cap(NamedTuple):
    fraction: float
    card_mib: int  # 0 if unknown

    def over(self, own: float) -> float:
        """A fraction above 1 asks for unified memory, which a cap would turn off."""
        if own > 1:
            events.warn(f"The job keeps its own memory fraction of {own:g}, which means unified memory.")
        return own if own > 1 else min(own, self.fraction)


def install(job_config: JobConfig) -> None:
    for name in job_config.stand_ins:
        os.environ.pop(name, None)


def install_cap(job_config: JobConfig, hooks: Dict[str, Callable[[Cap, Any], None]]) -> None:
    """Paging needs no cap. The driver moves the pool's pages to the host when cuDNN asks for room."""
    if "memory_fraction" in job_config.settings and "unified_memory" not in job_config.settings:
        cap = Cap(job_config.settings["memory_fraction"], job_config.card_mib)
        for module, hook in hooks.items():
            after_import(module, functools.partial(hook, cap))


def cap_argument(
    owner: Any, name: str, parameter: str, change: Callable[[Any], Any], by: str = "fraction"
) -> None:
    def wrap(function: Any) -> Any:
        signature = inspect.signature(function)

        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            call = signature.bind(*args, **kwargs)
            call.arguments[parameter] = change(call.arguments.get(parameter))
            return function(*call.args, **call.kwargs)

        return wrapper if parameter in signature.parameters else function

    patch(owner, name, wrap, by)
