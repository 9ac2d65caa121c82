"""The same model in less memory: `offload`, `recompute` and `inference_slices`.

Most modules here import PyTorch, so they are loaded only once the job has.
"""

import re
from typing import Any

from ....imports import after_import
from ....protocol import JobConfig
from . import remedies

OLDEST, NEWEST = (2, 3), (2, 13)  # the rescue leans on private interfaces, and is tested in these two


def install(job_config: JobConfig) -> None:
    for remedy in remedies.ALL:
        remedy.read(job_config)
    if job_config.watch or any(remedy.ordered for remedy in remedies.ALL):
        after_import("torch", _hook)


def _hook(torch: Any) -> None:
    if OLDEST <= tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) <= NEWEST:
        from . import compiler, hooks

        hooks.install()
        compiler.install()
    else:
        span = "{}.{} to {}.{}".format(*OLDEST, *NEWEST)
        for remedy in remedies.ALL:
            remedy.decline(f"it is known to be safe in PyTorch {span}, and this is {torch.__version__}")
