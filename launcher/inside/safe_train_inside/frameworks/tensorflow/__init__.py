"""TensorFlow."""

from ...protocol import Orders
from . import fraction, recompute, unified_memory


def install(orders: Orders) -> None:
    fraction.install(orders)
    unified_memory.install(orders)
    recompute.install(orders)
    if orders.watch:
        from . import watch

        watch.install()
