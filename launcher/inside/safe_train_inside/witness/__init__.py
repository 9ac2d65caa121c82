"""Reports what the job does, and changes nothing of it."""

from ..protocol import Orders


def install(orders: Orders) -> None:
    from . import children, files, process, sources

    sources.install()
    files.install(orders.earlier)
    process.install()
    children.install()
