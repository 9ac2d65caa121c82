"""Lets JAX take more than its 75% of the card, or page to the host."""

import functools
import os
from typing import Any

from ... import events
from ...imports import after_import
from ...patching import patch
from ...protocol import Applied, JobConfig, Offer
from ..paging import Paging
from .fraction import asked_share, set_share

NAME = "jax_pool"


def install(job_config: JobConfig) -> None:
    def wrap(backends: Any) -> Any:
        first = [job_config]

        @functools.wraps(backends)
        def started() -> Any:
            # A script may set its own variables up to its first computation.
            if first:
                with events.tolerated("JAX's pool stays as it is"):
                    _size_pool(first.pop())
            return backends()

        return started

    if job_config.watch or job_config.settings:
        after_import("jax._src.xla_bridge", lambda module: patch(module, "backends", wrap, NAME))


def _size_pool(job_config: JobConfig) -> None:
    paging, own = Paging(job_config), asked_share()
    times = paging.is_wanted and paging.times("the script uses it already" if own > 1 else "")
    if times:
        set_share(times)
        os.environ.update(TF_FORCE_UNIFIED_MEMORY="true", XLA_PYTHON_CLIENT_PREALLOCATE="false")
    elif NAME in job_config.settings:
        set_share(max(own, job_config.settings[NAME]))
        events.send(Applied(remedy=NAME, value=job_config.settings[NAME]))
    has_pool = os.environ.get("XLA_PYTHON_CLIENT_ALLOCATOR") != "platform"
    events.send(Offer(remedy=NAME, now=asked_share(), refusal="" if has_pool else "the script uses no pool"))
