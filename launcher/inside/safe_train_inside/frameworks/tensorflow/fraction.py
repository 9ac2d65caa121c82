"""Caps the share of each card that TensorFlow may take."""

import functools
from typing import Any

from ... import events
from ...protocol import Fraction, JobConfig
from ..fraction import Cap, install_cap
from .config import change_everywhere


def install(job_config: JobConfig) -> None:
    install_cap(job_config, {"tensorflow": _hook})


def _hook(cap: Cap, _: Any) -> None:
    # Virtual devices would do it too, but they make a later set_memory_growth raise.
    change_everywhere(functools.partial(_cap, cap), "Limiting TensorFlow's share of the card")
    events.send(Fraction(framework="TensorFlow"))


def _cap(cap: Cap, config: Any) -> None:
    options = config.gpu_options
    if options.experimental.virtual_devices:
        _cap_virtual_devices(options.experimental.virtual_devices, cap)
    else:
        own = options.per_process_gpu_memory_fraction or 1
        options.per_process_gpu_memory_fraction = cap.over(own)


def _cap_virtual_devices(cards: Any, cap: Cap) -> None:
    """TensorFlow refuses a fraction beside a script's `memory_limit`, so that is lowered instead."""
    most = cap.fraction * cap.card_mib
    for card in cards:
        limits = list(card.memory_limit_mb)
        if most and not limits:
            card.memory_limit_mb.append(most)
        elif 0 < most < sum(limits):
            card.memory_limit_mb[:] = [limit * most // sum(limits) for limit in limits]
