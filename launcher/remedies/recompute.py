"""Few activations kept, and the rest computed again in the backward pass."""

from launcher.remedies.in_job import InJob


class Recompute(InJob):
    name = "recompute"
    words = "computing some results twice, so that fewer must be kept"
