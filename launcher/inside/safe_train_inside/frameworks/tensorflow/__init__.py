"""TensorFlow."""

from ...protocol import JobConfig
from . import fraction, recompute, unified_memory


def install(job_config: JobConfig) -> None:
    fraction.install(job_config)
    unified_memory.install(job_config)
    recompute.install(job_config)
    if job_config.watch:
        from . import observer

        observer.install()
