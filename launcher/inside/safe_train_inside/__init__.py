"""What safe-train does inside a job's process."""

import os

from . import notes, protocol
from .frameworks import ADAPTERS
from .imports import before_import

# The orders that need a module from the very start. Each has an `install(orders)`, as an adapter does.
_EARLY = {"constants": "edits.constants", "files": "edits.redirect", "stand_ins": "frameworks.fraction"}


def install() -> None:
    text = os.environ[protocol.VARIABLE]

    def load(name: str) -> None:
        with notes.tolerated(f"safe-train's {name} could not be loaded"):
            __import__(f"{__name__}.{name}", fromlist=["install"]).install(protocol.read_orders(text))

    notes.send_to(lambda: protocol.read_orders(text).notes)
    for order in protocol.order_names(text):
        if order in _EARLY:
            load(_EARLY[order])
        elif not hasattr(protocol.Orders, order):
            notes.warn(f"The code inside the job does not know the order `{order}`.")
    for adapter, libraries in ADAPTERS.items():
        before_import(libraries, lambda name=f"frameworks.{adapter}": load(name))  # type: ignore[misc]
