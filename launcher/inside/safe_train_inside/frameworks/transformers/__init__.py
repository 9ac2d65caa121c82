"""Hugging Face's Trainer: `micro_batches`, and a restart that goes on from its last checkpoint."""

import os
from typing import Any

from ...imports import after_import
from ...patching import around
from ...protocol import JobConfig

_BATCH_KEYS = ("train_micro_batch_size_per_gpu", "gradient_accumulation_steps", "train_batch_size")


def install(job_config: JobConfig) -> None:
    def hook(module: Any) -> None:
        from . import trainer

        trainer.install(job_config, module)

    if job_config.watch or job_config.settings.get("micro_batches"):
        after_import("transformers.trainer", hook)
    if "SAFE_TRAIN_BATCH_SIZE" in os.environ:
        after_import("transformers.integrations.deepspeed", _hook_deepspeed)


def _hook_deepspeed(module: Any) -> None:
    """A rung has changed the flags, and the Trainer refuses a DeepSpeed config that has other numbers."""

    def process(original: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
        self.config.update({key: "auto" for key in _BATCH_KEYS if key in self.config})
        return original(self, *args, **kwargs)

    around(module.HfTrainerDeepSpeedConfig, "trainer_config_process", process, __name__)
