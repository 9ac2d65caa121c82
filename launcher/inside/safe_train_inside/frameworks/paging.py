"""What TensorFlow and JAX share in `unified_memory`: how far the host's memory lets the pool grow."""

import os

from .. import events, host_memory
from ..protocol import Applied, Declined, JobConfig, Offer

NAME = "unified_memory"
_HOST_SHARE = 0.5  # the job has yet to load its data
_LEAST_TIMES = 1.1


class Paging:
    def __init__(self, job_config: JobConfig) -> None:
        self._card = job_config.card_mib * 2**20
        self._asked = job_config.settings.get(NAME, 0)
        self.is_wanted = bool(self._card and (job_config.watch or self._asked))
        self._most = 0.0
        self._said = ""

    def times(self, refusal: str = "") -> float:
        """How many times the card's memory the pool is to be, or 0. It tells the launcher the same."""
        if not self._most:
            cards = len(os.environ.get("CUDA_VISIBLE_DEVICES", "").split(","))
            self._most = 1 + _HOST_SHARE * max(host_memory.spare(), 0) / (cards * self._card)
        if self._most < _LEAST_TIMES:
            refusal = "the machine has too little free memory of its own"
        times = 0 if refusal else min(self._asked, int(self._most * 100) / 100)
        if self._said != f"{times} {refusal}":
            self._said = f"{times} {refusal}"
            events.send(Offer(remedy=NAME, refusal=refusal))
            if times:
                events.send(Applied(remedy=NAME, value=times))
            elif self._asked:
                events.send(Declined(remedy=NAME, text=refusal))
        return times
