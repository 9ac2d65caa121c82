"""TensorFlow."""

from ...protocol import Orders
from . import fraction


def install(orders: Orders) -> None:
    fraction.install(orders)
    if orders.watch:
        from . import watch

        watch.install()
