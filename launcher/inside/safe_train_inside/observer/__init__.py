"""Reports what the job does, and changes nothing of it."""

from ..protocol import JobConfig


def install(job_config: JobConfig) -> None:
    from . import cards, children, files, given, process, sources

    sources.install()
    files.install(job_config.earlier)
    cards.install(job_config.visible or None)
    process.install()
    children.install()
    given.install(job_config.given)
