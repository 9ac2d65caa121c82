"""An evaluation or a prediction in pieces, with the outputs joined. PyTorch's spills instead."""

from launcher.remedies.in_job import InJob


class InferenceSlices(InJob):
    name = "inference_slices"
    slices = True
    phases = ("evaluation", "setup", None)
    words = "evaluating in pieces, and joining their outputs"
