"""JAX. Its steps are plain functions, so it shows no progress."""

from ...protocol import Orders
from . import fraction, pool


def install(orders: Orders) -> None:
    fraction.install(orders)
    pool.install(orders)  # on top, so that a cap has the last word
