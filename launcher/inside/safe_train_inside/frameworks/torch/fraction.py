"""Caps the share of each card that PyTorch may take."""

import os
from typing import Any

from ... import events
from ...protocol import Fraction, JobConfig
from ..fraction import Cap, cap_argument, install_cap


def install(job_config: JobConfig) -> None:
    install_cap(job_config, {"torch": _cap_torch})


def _cap_torch(cap: Cap, torch: Any) -> None:
    cuda = torch.cuda
    set_fraction = cuda.set_per_process_memory_fraction

    def cap_cards() -> None:
        # Capping a card may open it, so a rank keeps to its own.
        rank = os.environ.get("LOCAL_RANK", "")
        cards = range(cuda.device_count())
        # Some versions make the capped card the current one.
        current = cuda.current_device()
        for card in [int(rank)] if rank.isdigit() and int(rank) in cards else cards:
            set_fraction(float(cap.fraction), card)
        if cuda.current_device() != current:
            cuda.set_device(current)

    # Run when the job first uses CUDA. Starting CUDA any earlier would break forked workers.
    cuda._lazy_call(cap_cards)
    for owner in (cuda, cuda.memory):
        cap_argument(
            owner,
            "set_per_process_memory_fraction",
            "fraction",
            lambda asked: min(asked, float(cap.fraction)),
        )
    events.send(Fraction(framework="PyTorch"))
