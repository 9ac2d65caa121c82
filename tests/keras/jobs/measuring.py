"""What the scripts that run many cases in one process share."""

# ruff: noqa: B905
import gc
import os
import random
import sys

import numpy as np
import tensorflow as tf

tf.get_logger().addFilter(lambda record: "retracing" not in record.getMessage())
_COUNTS = "TF_CPU_BFC_MEM_LIMIT_IN_MB" in os.environ and hasattr(tf.config.experimental, "reset_memory_stats")
HOOKED = []  # not empty once the cases run under safe-train
if tf.version.VERSION.startswith("1."):
    tf.compat.v1.enable_v2_behavior()
# One operation at a time, as on a card, so that the same batch always needs the same memory.
tf.config.threading.set_inter_op_parallelism_threads(1)
tf.config.threading.set_intra_op_parallelism_threads(1)
_cpu = tf.config.experimental.list_physical_devices("CPU")[0]
tf.config.experimental.set_virtual_device_configuration(
    _cpu, [tf.config.experimental.VirtualDeviceConfiguration()] * 2
)


def measured(case):
    tf.keras.backend.clear_session()
    gc.collect()
    random.seed(1)
    np.random.seed(1)
    tf.compat.v1.set_random_seed(1)
    getattr(tf.keras.utils, "set_random_seed", int)(1)
    if _COUNTS:
        tf.config.experimental.reset_memory_stats("CPU:0")
    before = _megabytes("current")
    numbers = [np.array(each, "float64") for each in tf.nest.flatten(case())]
    gc.collect()
    return {"numbers": numbers, "peak": _megabytes("peak") - before, "left": _megabytes("current") - before}


def _megabytes(figure):
    return _COUNTS and tf.config.experimental.get_memory_info("CPU:0")[figure] / 2**20


def distance(one, other):
    one, other = one["numbers"], other["numbers"]
    if [each.shape for each in one] != [each.shape for each in other]:
        return float("inf")
    return float(np.max([np.max(np.abs(a - b) / (1 + np.abs(a))) for a, b in zip(one, other)]))


def events_sent():
    """A list that gets each event about a remedy."""
    sent, events = [], sys.modules["safe_train_inside.events"]
    send = events.send
    HOOKED.append(True)

    def spy(event):
        if hasattr(event, "remedy") or type(event).__name__ in ("Trouble", "Unavailable", "Raised"):
            fidelity = {"fidelity": event.fidelity} if hasattr(event, "fidelity") else {}
            sent.append({**vars(event), **fidelity, "topic": type(event).__name__.lower()})
        send(event)

    events.send = spy
    return sent
