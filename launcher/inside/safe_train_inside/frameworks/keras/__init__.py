"""Keras 3 and tf.keras 2."""

from ...protocol import JobConfig
from .journal import REMEDIES
from .library import after_keras


def install(job_config: JobConfig) -> None:
    if job_config.in_place or any(name in job_config.settings for name in REMEDIES):
        from . import recovery

        recovery.install(job_config)
    if job_config.backup:
        from . import backup

        after_keras(lambda keras: backup.hook(job_config, keras))
    if job_config.watch:
        from . import observer

        after_keras(observer.hook)
