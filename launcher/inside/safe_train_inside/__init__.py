"""What safe-train does inside a job's process."""

import os

from . import notes, protocol
from .frameworks import ADAPTERS
from .imports import before_import

# The orders that need a module from the very start. Each has an `install(orders)`, as an adapter does.
# The witness comes last, so that it sees the job's own calls before any edit does.
_EARLY = {
    "constants": "edits.constants",
    "files": "edits.redirect",
    "stand_ins": "frameworks.fraction",
    "watch": "witness",
}


def install() -> None:
    orders = protocol.read_orders(os.environ[protocol.VARIABLE])

    def load(name: str) -> None:
        with notes.tolerated(f"safe-train's {name} could not be loaded"):
            __import__(f"{__name__}.{name}", fromlist=["install"]).install(orders)

    notes.send_to(lambda: orders.notes)
    for order in vars(orders):
        if not hasattr(protocol.Orders, order):
            notes.warn(f"The code inside the job does not know the order `{order}`.")
    for order, module in _EARLY.items():
        if getattr(orders, order):
            load(module)
    for adapter, libraries in ADAPTERS.items():
        before_import(libraries, lambda name=f"frameworks.{adapter}": load(name))  # type: ignore[misc]
