"""Caps the share of each card that PyTorch may take."""

import os
from typing import Any, Callable

from ... import events
from ...features import install_feature
from ...patching import around
from ...protocol import Fraction, JobConfig
from . import private

_TITLE = "Limiting PyTorch's share of the card"


class Cap:
    def __init__(self, job_config: JobConfig, torch: Any) -> None:
        self._cuda, self._settings = torch.cuda, job_config.settings
        self._share = float(job_config.settings.get("memory_fraction", 1))
        # PyTorch's own cap counts what is spilled too. So the spill keeps the cap, if this says so.
        self.hand_over: Callable[[float], bool] = lambda share: False

    def install(self) -> None:
        if self._settings:
            install_feature(_TITLE, private.FRACTION, self._install)

    def _install(self) -> None:
        for owner in (self._cuda, self._cuda.memory):
            around(owner, "set_per_process_memory_fraction", self._set, _TITLE)
        if self._share < 1:
            # Run when the job first uses CUDA. Starting CUDA any earlier would break forked workers.
            self._cuda._lazy_call(self._cap_cards)
            events.send(Fraction(framework="PyTorch"))

    def _set(self, original: Any, fraction: Any, *args: Any, **kwargs: Any) -> Any:
        self._cuda.init()
        share = min(fraction, self._share)
        return None if self.hand_over(share) else original(share, *args, **kwargs)

    def _cap_cards(self) -> None:
        cuda = self._cuda
        # Capping a card may open it, so a rank keeps to its own.
        rank, cards = os.environ.get("LOCAL_RANK", ""), range(cuda.device_count())
        # Some versions make the capped card the current one.
        current = cuda.current_device()
        for card in [int(rank)] if rank.isdigit() and int(rank) in cards else cards:
            cuda.set_per_process_memory_fraction(self._share, card)
        if cuda.current_device() != current:
            cuda.set_device(current)
