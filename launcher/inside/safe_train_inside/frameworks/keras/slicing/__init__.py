"""Runs Keras's own train, test and predict steps on a slice of the batch at a time.

`refusals` and `probe` decide whether that can be right, `step` does it, and `journal` tells the launcher.
"""

import functools
from typing import Any

from ....patching import patch
from ..library import Keras, tf
from . import batches, refusals
from .journal import Journal as Journal
from .refusals import Declined
from .step import SplitStep

_STEP_OF_METHOD = {
    "fit": "train",
    "train_on_batch": "train",
    "evaluate": "test",
    "test_on_batch": "test",
    "predict": "predict",
    "predict_on_batch": "predict",
}


def hook(slices: int, journal: Journal, keras: Keras) -> None:
    for method, kind in _STEP_OF_METHOD.items():
        _follow(keras, method, kind, journal)
    if refusals.has_steps(keras):
        batches.watch_generators(keras)
        for kind in ("train", "test", "predict"):
            _split(keras, kind, slices, journal)


def _follow(keras: Keras, name: str, kind: str, journal: Journal) -> None:
    """A step that is not Keras's own never reaches us, so it is declined from the method that runs it."""
    method = getattr(keras.Model, name)

    @functools.wraps(method)
    def followed(model: Any, *args: Any, **kwargs: Any) -> Any:
        with journal.running(model, kind), batches.announced(method, model, args, kwargs):
            try:
                refusals.check_step(keras, model, kind)
            except Declined as reason:
                journal.declined(model, kind, str(reason))
            return method(model, *args, **kwargs)

    patch(keras.Model, name, lambda _: followed, "slicing")


def _split(keras: Keras, kind: str, slices: int, journal: Journal) -> None:
    whole = getattr(keras.Model, f"{kind}_step")

    @functools.wraps(whole)
    def step(model: Any, data: Any) -> Any:
        # Only the preparation may fail over to the whole step: it leaves the model as it was.
        try:
            split = SplitStep(keras, model, kind, data, slices)
        except Declined as reason:
            journal.declined(model, kind, str(reason))
        except tf.errors.ResourceExhaustedError:
            journal.declined(model, kind, "even one or two examples do not fit")
            raise
        except Exception as error:
            journal.declined(model, kind, f"it failed on a part of the batch ({refusals.brief(error)})")
        else:
            journal.split(model, kind, split.batch.known_size, split.remarks)
            return split.run(functools.partial(journal.declined, model, kind, refusals.NO_COMMON_AXIS))
        return whole(model, data)

    # AutoGraph leaves such a function alone, yet stays on for the model's own code.
    vars(step)["autograph_info__"] = None
    vars(step)["unsplit"] = whole
    patch(keras.Model, f"{kind}_step", lambda _: step, "slicing")
