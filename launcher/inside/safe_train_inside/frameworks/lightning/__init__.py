"""Lightning: `micro_batches`, and a restart that goes on from its last checkpoint."""

import functools
import json
import os
from typing import Any

from ... import events
from ...imports import after_import
from ...patching import around
from ...protocol import JobConfig


def install(job_config: JobConfig) -> None:
    for name in ("lightning.pytorch", "pytorch_lightning"):
        if job_config.watch or job_config.settings.get("micro_batches"):
            after_import(name, functools.partial(_hook, job_config))
        if job_config.earlier:
            after_import(f"{name}.cli", functools.partial(_hook_command_line, job_config))


def _hook(job_config: JobConfig, library: Any) -> None:
    if hasattr(getattr(library.loops, "optimization", None), "automatic"):  # from Lightning 2.0 on
        from . import trainer

        trainer.install(job_config, library)


def _hook_command_line(job_config: JobConfig, module: Any) -> None:
    """LightningCLI refuses to overwrite a saved config, though an earlier attempt of this run saved it."""

    def setup(original: Any, self: Any, trainer: Any, *args: Any, **kwargs: Any) -> Any:
        with events.tolerated("safe-train could not find the saved config"), open(job_config.earlier) as file:
            path = os.path.realpath(os.path.join(trainer.log_dir or "", self.config_filename))
            self.overwrite = self.overwrite or path in map(os.path.realpath, json.load(file)["written"])
        return original(self, trainer, *args, **kwargs)

    around(module.SaveConfigCallback, "setup", setup, __name__)
