"""The optimiser's state and saved activations in the host's memory, with a spill where one is needed."""

from launcher.model.run import Attempt
from launcher.remedies.in_job import InJob


class Offload(InJob):
    name = "offload"
    phases = (*InJob.phases, "evaluation")  # the optimiser's state is in an evaluation's way too
    words = "moving what a step keeps for later to the machine's own memory"

    def seems_to_apply(self, attempt: Attempt) -> bool:
        return attempt.watched is None and any("CUDA out of memory" in line for line in attempt.evidence)
