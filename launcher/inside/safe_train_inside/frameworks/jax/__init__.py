"""JAX. Its steps are plain functions, so it shows no progress."""

from ...protocol import Orders
from ...witness.progress import progress
from . import fraction


def install(orders: Orders) -> None:
    fraction.install(orders)
    if orders.watch:
        progress.framework = progress.framework or "JAX"
