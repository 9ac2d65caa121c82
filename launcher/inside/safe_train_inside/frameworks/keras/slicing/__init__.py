"""Runs a step on a slice of the batch at a time.

`step` splits Keras's own train and test steps, loss and all. `pieces` splits only a call of the model.
`refusals` and `probe` decide whether either can be right.
"""

import functools
from typing import Any, Optional

from ....observer.progress import training
from ....patching import patch
from .. import chosen, journal
from ..journal import INFERENCE_SLICES, MICRO_BATCHES
from ..library import Keras, tf, unconverted
from . import pieces, refusals
from .refusals import Declined
from .step import SplitStep


def hook(keras: Keras) -> None:
    for kind in ("train", "test"):
        patch(keras.Model, f"{kind}_step", functools.partial(_splitting, keras, kind), "slicing")


def offer(keras: Keras, model: Any, kind: str, rows: Optional[int]) -> None:
    """By what can be seen without trying the model. A split is judged again as it is made."""
    names = [MICRO_BATCHES] if kind == "train" else [MICRO_BATCHES, INFERENCE_SLICES]
    try:
        if kind == "train":
            refusals.check_step(keras, model, kind)
        refusals.check_model(keras, model, kind)
    except Declined as reason:
        for name in names:
            journal.offer(name, str(reason))
            if name in chosen.job_config.settings:
                journal.declined(name, kind, str(reason))
        return
    fidelity = "exact"
    if kind == "train":
        fidelity = (
            "changed" if refusals.batch_norms(model) else "equivalent" if training.random_layers else fidelity
        )
    for name in names:
        journal.offer(name, "", fidelity, rows and most_slices(model, kind, rows))


def most_slices(model: Any, kind: str, rows: int) -> int:
    return max(rows // refusals.fewest_rows(model, kind), 1)


def _splitting(keras: Keras, kind: str, whole: Any) -> Any:
    @unconverted
    @functools.wraps(whole)
    def step(model: Any, data: Any) -> Any:
        running = chosen.step_of(model, kind)
        choice = running.choice
        if choice.slices == 1:
            return whole(model, data)
        # Only the preparation may fail over to the whole step: it leaves the model as it was.
        try:
            with pieces.inner:
                split = SplitStep(keras, running, data)
        except tf.errors.ResourceExhaustedError:
            journal.declined(choice.name, kind, "even one or two examples do not fit")
            raise
        except Exception as error:
            # A test step has a second way: its model is called in pieces, and its loss sees them joined.
            if kind == "train":
                refusals.decline(choice.name, kind, error)
            return whole(model, data)
        journal.applied(
            choice.name, kind, choice.value, split.fidelity, split.remarks, split.batch.known_size
        )
        with pieces.inner:
            return split.run(functools.partial(journal.declined, choice.name, kind, refusals.NO_COMMON_AXIS))

    vars(step)["unsplit"] = whole
    return step
