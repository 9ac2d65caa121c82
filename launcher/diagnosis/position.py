"""How far a running job has come: from what its hooks report, or else from what it prints. It is pure."""

import re
from dataclasses import dataclass

from launcher.inside.safe_train_inside.protocol import Progress
from launcher.model.run import Attempt

_COUNT = r"\b{}\b[ :=#\[]{{0,4}}([0-9]{{1,12}})(?![0-9]|\.[0-9%])(?: ?(?:/|of) ?([0-9]{{1,12}}))?"
_EPOCH = re.compile(_COUNT.format("epoch"), re.IGNORECASE)
_STEP = re.compile(_COUNT.format("(?:step|iter|iteration)"), re.IGNORECASE)
_BAR = re.compile(r"(?:\| *|^ *)([0-9]{1,12})/([0-9]{1,12}) [\[━]", re.MULTILINE)  # tqdm's and Keras's


@dataclass
class Position:
    """None where it is not known."""

    phase: str | None = None
    epoch: int | None = None  # the one under way
    total_epochs: int | None = None
    step: int | None = None
    total_steps: int | None = None
    ends: float | None = None  # an estimate, in seconds since 1970
    last_line: str = ""


def leading(attempt: Attempt) -> Progress:
    """Of the process that has come furthest in a training that still runs."""
    return max(attempt.events(Progress), key=lambda each: (not each.trained, each.steps), default=Progress())


def printed(text: str) -> tuple[list[tuple[int, int | None]], list[tuple[int, int | None]]]:
    """The epochs and the steps that the text counts, each with its total."""
    epochs, steps, bars = (
        [(int(count), int(total) if total else None) for count, total in pattern.findall(text)]
        for pattern in (_EPOCH, _STEP, _BAR)
    )
    return epochs, bars or steps


def steps_done(attempt: Attempt, output: str) -> tuple[int, float | None] | None:
    """The steps so far, and how many the training has in all. None if nothing shows them."""
    event, (epochs, steps) = leading(attempt), printed(output)
    if event.steps and event.total_steps:
        return event.steps, event.total_steps
    if event.steps and event.epochs and event.total_epochs:
        return event.steps, event.steps * event.total_epochs / event.epochs
    (epoch, all_epochs), (step, total) = (
        epochs[-1] if epochs else (0, None),
        steps[-1] if steps else (0, None),
    )
    if event.steps:
        return event.steps, (total and total * (all_epochs or 1)) or None
    if total and all_epochs and total != all_epochs:  # the steps begin anew in each epoch
        return max(epoch - 1, 0) * total + step, total * all_epochs
    return (step, total) if steps else (epoch, all_epochs) if epochs else None
