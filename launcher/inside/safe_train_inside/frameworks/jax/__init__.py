"""JAX. Its steps are plain functions, so it shows no progress, and only the size of its pool can be set."""

import os
from typing import Any

from ... import events
from ...features import install_feature
from ...imports import after_import
from ...patching import around
from ...protocol import Applied, Fraction, JobConfig, Offer
from ..fraction import Cap, install_cap
from ..paging import Paging
from . import private

_TITLE = "Setting JAX's share of the card"
_NAME = "jax_pool"
_VARIABLES = ("XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION")
_DEFAULT = 0.75


def install(job_config: JobConfig) -> None:
    unsized = [job_config]

    def backends(original: Any) -> Any:
        # A script may set its own variables up to its first computation.
        if unsized:
            with events.tolerated("JAX's pool stays as it is"):
                _size_pool(unsized.pop())
        return original()

    def hook(module: Any) -> None:
        install_feature(_TITLE, private.BACKENDS, lambda: around(module, "backends", backends, _TITLE))

    install_cap(job_config, {"jaxlib": lambda cap, _: _set_share(cap.over(_share()))})
    if job_config.watch or job_config.settings:
        after_import(private.BACKENDS[0].partition(":")[0], hook)


def _size_pool(job_config: JobConfig) -> None:
    paging, own, settings = Paging(job_config), _share(), job_config.settings
    times = paging.is_wanted and paging.times("the script uses it already" if own > 1 else "")
    if times:
        _set_share(times)
        os.environ.update(TF_FORCE_UNIFIED_MEMORY="true", XLA_PYTHON_CLIENT_PREALLOCATE="false")
    elif "memory_fraction" in settings:
        _set_share(Cap(settings["memory_fraction"], job_config.card_mib).over(own))
        events.send(Fraction(framework="JAX"))
    elif _NAME in settings:
        _set_share(max(own, settings[_NAME]))
        events.send(Applied(remedy=_NAME, value=settings[_NAME]))
    has_pool = os.environ.get("XLA_PYTHON_CLIENT_ALLOCATOR") != "platform"
    events.send(Offer(remedy=_NAME, now=_share(), refusal="" if has_pool else "the script uses no pool"))


def _share() -> float:
    return float(os.environ.get(_VARIABLES[0]) or os.environ.get(_VARIABLES[1]) or _DEFAULT)


def _set_share(share: float) -> None:
    # JAX refuses both variables at once, and every version reads the second.
    os.environ.pop(_VARIABLES[0], None)
    os.environ[_VARIABLES[1]] = str(share)
