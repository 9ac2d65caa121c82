"""Does a batch again, with the next remedy, when it has run out of memory.

`guard` stands in for the function by which Keras runs a step, and `calls` for a direct call of a model.
Both use `retry`. Until an allocation fails, they change nothing that the job computes.
"""

import functools
import os
from typing import Any

from .... import events
from ....imports import after_import
from ....patching import patch
from ....protocol import JobConfig
from .. import chosen, journal, recompute, slicing
from ..library import Keras, after_keras, overrides
from ..slicing import refusals
from . import calls, gathering
from .guard import Guard


def install(job_config: JobConfig) -> None:
    chosen.job_config = job_config
    after_import("tensorflow.python.eager.backprop", recompute.hook)
    after_keras(_hook)


def _hook(keras: Keras) -> None:
    after_import(f"{keras.package}.utils.traceback_utils", _hide_our_frames)
    if keras.on_tensorflow:
        calls.hook(keras)
    refusal = refusals.of_library(keras)
    if refusal:
        journal.offer(journal.MICRO_BATCHES, refusal)
        return
    slicing.hook(keras)
    gathering.hook(keras)
    for kind in ("train", "test", "predict"):
        patch(keras.Model, f"make_{kind}_function", functools.partial(_guarded, keras, kind), "recovery")


def _hide_our_frames(tracebacks: Any) -> None:
    """Keras shortens a traceback to the script's own frames. Ours would pass for those, and be blamed."""
    patch(tracebacks, "_EXCLUDED_PATHS", lambda paths: (*paths, os.path.dirname(events.__file__)), "recovery")


def _guarded(keras: Keras, kind: str, make: Any) -> Any:
    name = f"{kind}_function"

    @functools.wraps(make)
    def guarded(model: Any, *args: Any, **kwargs: Any) -> Any:
        made = make(model, *args, **kwargs)
        function = getattr(model, name, None)
        if function is None or isinstance(function, Guard) or overrides(keras, model, f"make_{name}"):
            return made
        with events.tolerated(f"safe-train cannot rescue this model's {kind} step"):
            vars(model)[name] = Guard(keras, model, kind, make)
        return made and getattr(model, name)

    return guarded
