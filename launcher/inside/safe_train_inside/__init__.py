"""What safe-train does inside a job's process. The orders arrive as JSON in SAFE_TRAIN_INSIDE."""

import json
import os

from . import notes


def install() -> None:
    orders = json.loads(os.environ.get("SAFE_TRAIN_INSIDE", "{}"))
    notes.send_to(orders.get("notes"))
    if "memory_fraction" in orders:
        from . import fraction

        fraction.install(fraction.Cap(orders["memory_fraction"], orders["card_mib"]), orders["stand_ins"])
