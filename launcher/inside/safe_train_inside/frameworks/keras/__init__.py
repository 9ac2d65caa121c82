"""Keras 3 and tf.keras 2."""

from ...protocol import Orders
from .library import after_keras


def install(orders: Orders) -> None:
    slices = orders.settings.get("micro_batches", 1)
    if slices > 1:
        from . import slicing

        journal = slicing.Journal()
        after_keras(lambda keras: slicing.hook(slices, journal, keras))
    if orders.backup:
        from . import backup

        after_keras(lambda keras: backup.hook(orders, keras))
    if orders.watch:
        from . import watch

        after_keras(watch.hook)
