"""Few activations kept, and the rest computed again in the backward pass."""

from launcher.remedies.in_job import InJob


class Recompute(InJob):
    name = "recompute"
    words = "Activations were computed again in the backward pass."
