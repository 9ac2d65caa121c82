"""Keras 3 and tf.keras 2."""

from ...protocol import Orders
from .journal import REMEDIES
from .library import after_keras


def install(orders: Orders) -> None:
    if orders.in_place or any(name in orders.settings for name in REMEDIES):
        from . import recovery

        recovery.install(orders)
    if orders.backup:
        from . import backup

        after_keras(lambda keras: backup.hook(orders, keras))
    if orders.watch:
        from . import watch

        after_keras(watch.hook)
