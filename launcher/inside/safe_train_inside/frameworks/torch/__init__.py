"""PyTorch."""

import functools
from typing import Any

from ...features import install_feature
from ...imports import after_import
from ...protocol import JobConfig
from . import fraction, segments
from .hooks import Hooks


def install(job_config: JobConfig) -> None:
    segments.install(job_config)
    after_import("torch", functools.partial(_hook, job_config))


def _hook(job_config: JobConfig, torch: Any) -> None:
    hooks = Hooks(torch)
    cap = fraction.Cap(job_config, torch)

    def rescue() -> None:
        from .rescue import failures
        from .rescue.training import Training

        training = Training(job_config, hooks)
        failures.install(training)
        training.start()
        hooks.listeners.append(training)
        cap.hand_over = training.spill.take_share

    if job_config.watch:
        from . import observer

        observer.install(torch, hooks)
    if job_config.watch or set(job_config.settings) - {"memory_fraction", segments.NAME}:
        if hasattr(torch.cuda, "OutOfMemoryError"):  # from 1.13 on
            install_feature("Rescuing a PyTorch job", (), rescue)
        hooks.install()
    cap.install()
