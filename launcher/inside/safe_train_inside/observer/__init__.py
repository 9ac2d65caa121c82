"""Reports what the job does, and changes nothing of it."""

from ..protocol import JobConfig


def install(job_config: JobConfig) -> None:
    from . import cards, children, files, given, process, servers, sources

    sources.install()
    files.Files().install()
    cards.install(job_config.visible or None)
    process.End().install()
    children.install()
    servers.Servers().install()
    given.Values(job_config.given).install()
