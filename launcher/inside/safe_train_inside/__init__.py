"""What safe-train does inside a job's process. The orders arrive as JSON in SAFE_TRAIN_INSIDE."""

import importlib
import json
import os

from . import notes

# Each order's module has an `install(orders)`, and is loaded only if the order is given.
_MODULES = {
    "memory_fraction": "fraction",
    "python": "constants",
    "files": "redirect",
    "micro_batches": "slicing",
    "keras_backup": "backup",
}


def install() -> None:
    orders = json.loads(os.environ.get("SAFE_TRAIN_INSIDE", "{}"))
    notes.send_to(orders.get("notes"))
    for order, module in _MODULES.items():
        if order in orders:
            importlib.import_module(f".{module}", __name__).install(orders)
