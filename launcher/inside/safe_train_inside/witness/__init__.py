"""Reports what the job does, and changes nothing of it."""

from ..protocol import Orders


def install(orders: Orders) -> None:
    from . import cards, children, files, given, process, sources

    sources.install()
    files.install(orders.earlier)
    cards.install(orders.visible or None)
    process.install()
    children.install()
    given.install(orders.given)
