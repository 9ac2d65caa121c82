"""Reads an optimizer's learning rate, without adding to a graph: that would shift its random seeds."""

import numbers
import sys
from typing import Any, Optional

from ....observer.progress import training

_asked = False


def note_first(optimizer: Any) -> None:
    global _asked
    if not _asked and optimizer is not None:
        _asked = True
        training.learning_rate = _number(_given(optimizer))


def _given(optimizer: Any) -> Any:
    for wrapped in ("inner_optimizer", "_optimizer", "_opt", "optimizer"):
        optimizer = vars(optimizer).get(wrapped, optimizer)
    fields = {**vars(optimizer), **vars(optimizer).get("_hyper", {})}
    names = ("_learning_rate", "learning_rate", "_lr", "lr")
    rate = next((fields[name] for name in names if name in fields), None)
    if not hasattr(rate, "get_config"):
        return rate
    # Of a schedule, the rate that the rest is derived from.
    schedule = vars(rate)
    if schedule.get("warmup_target") is not None:
        return schedule["warmup_target"]
    return schedule.get("initial_learning_rate", next(iter(schedule.get("values", ())), None))


def _number(rate: Any) -> Optional[float]:
    if not isinstance(rate, numbers.Real):
        if not hasattr(rate, "numpy"):
            return None
        ops = sys.modules.get("tensorflow.python.framework.ops")
        if ops is None:
            rate = rate.numpy()
        elif hasattr(rate, "assign") and ops.executing_eagerly_outside_functions():
            with ops.init_scope():
                rate = rate.numpy()
        else:
            return None
    return float(f"{float(rate):.7g}")  # as it was typed, before it became a float32
