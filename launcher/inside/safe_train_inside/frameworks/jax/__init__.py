"""JAX. Its steps are plain functions, so it shows no progress."""

from ...protocol import JobConfig
from . import fraction, pool


def install(job_config: JobConfig) -> None:
    fraction.install(job_config)
    pool.install(job_config)  # on top, so that a cap has the last word
