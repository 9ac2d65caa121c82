"""What the ladder allows a PyTorch job, and how far. It only decides."""

import sys
from typing import Any, Dict, Optional

from ....protocol import JobConfig

OFFLOAD, RECOMPUTE, EVALUATION, PAGING = "offload", "recompute", "inference_slices", "unified_memory"


class Allowed:
    def __init__(self, job_config: JobConfig) -> None:
        def ours(pairs: Any) -> Dict[str, Any]:
            return {name: value for name, value in pairs if name in (OFFLOAD, RECOMPUTE, EVALUATION, PAGING)}

        self.from_start = ours(job_config.settings.items())
        self.rungs = {**self.from_start, **ours(job_config.in_place)}
        self.card = job_config.card_mib << 20
        times = self.rungs.get(PAGING)
        self.spill_limit = int((times - 1) * self.card) if times and self.card else sys.maxsize

    def spill_rung(self, phase: Optional[str]) -> Optional[str]:
        """The rung under which an allocation may be spilled now."""
        is_evaluation = phase == "evaluation" or EVALUATION in self.from_start
        names = [EVALUATION] * is_evaluation + [OFFLOAD, PAGING]
        return next((name for name in names if name in self.rungs), None)
