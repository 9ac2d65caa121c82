"""What is done about a lack of memory that the spill does not serve."""

import atexit
import sys
import threading
from typing import Any

import torch

from .... import events
from ....observer.progress import progress
from ....patching import around, patch
from ....protocol import Offer
from ....rescue import raised
from .allowed import EVALUATION, OFFLOAD, PAGING, RECOMPUTE
from .training import Training


def install(training: Training) -> None:
    def made(original: Any) -> Any:
        def __init__(error: Any, *args: Any) -> None:
            original(error, *args)
            if threading.get_ident() not in training.spill.optional_in:
                _record(training, sys._getframe().f_back, str(error))

        return __init__

    def pin_memory(original: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return original(tensor, *args, **kwargs)
        except RuntimeError as error:
            if "out of memory" not in str(error):
                raise
        training.reports.unpinned()
        return tensor.clone()

    def at_exit() -> None:
        """cuDNN swallows the error for each workspace that it tries, and then raises one of its own."""
        error = str(getattr(sys, "last_value", ""))
        if training.spill.refused_workspace and "unable to find an engine" in error:
            _record(training, None, f"CUDA out of memory for cuDNN's workspace: {error}")

    # The error is made only if it reaches Python, and so not for one that PyTorch handles itself.
    patch(torch.cuda.OutOfMemoryError, "__init__", made, __name__)
    if OFFLOAD in training.allowed.rungs:
        around(torch.Tensor, "pin_memory", pin_memory, __name__)
    atexit.register(at_exit)


def _record(training: Training, frame: Any, message: str) -> None:
    raised.record(frame, torch.cuda.OutOfMemoryError, message)
    if not torch.cuda.is_initialized():
        return
    with events.tolerated("safe-train could not tell what a restart could do"):
        spill = training.spill
        limit = "the job needed more of the computer's main memory than it may take" * spill.limit_reached
        no_spill = limit or spill.obstacle()
        # The activations are a training step's alone.
        elsewhere = no_spill if progress.phase in ("setup", "evaluation") else ""
        refusals = {
            EVALUATION: no_spill,
            PAGING: no_spill,
            OFFLOAD: no_spill and (elsewhere or training.offload.refusal()),
            RECOMPUTE: training.recompute.refusal() or ("no training step had begun" if elsewhere else ""),
        }
        for name, refusal in refusals.items():
            events.send(Offer(remedy=name, refusal=refusal))
        if spill.obstacle() and spill.card and training.allowed.spill_rung(progress.phase):
            training.reports.cannot_spill(spill.obstacle())
