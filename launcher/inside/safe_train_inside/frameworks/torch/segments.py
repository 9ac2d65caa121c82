"""`expandable_segments`: adds it to the settings of PyTorch's allocator, and keeps the user's others."""

import os
import re
from typing import Any, MutableMapping

from ... import events
from ...imports import after_import
from ...patching import around
from ...protocol import Applied, JobConfig

NAME = "expandable_segments"
# Every release reads the first. Where both are set it wins, and the second is not read at all.
VARIABLES = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")
_SETTING = re.compile(r"(?:\[[^\]]*\]|[^,])+")  # a list in brackets has commas of its own


def variable(env: "Any") -> str:
    """The one that PyTorch reads."""
    return next((name for name in VARIABLES if name in env), VARIABLES[0])


def merge(env: MutableMapping[str, str]) -> None:
    name = variable(env)
    others = [each.strip() for each in _SETTING.findall(env.get(name, "")) if NAME not in each]
    env[name] = ",".join([*filter(None, others), f"{NAME}:True"])


def install(job_config: JobConfig) -> None:
    if job_config.settings.get(NAME):
        merge(os.environ)
        after_import("torch", _hook)


def _hook(torch: Any) -> None:
    def start_cuda(original: Any) -> Any:
        merge(os.environ)  # the script may have set the variable since
        return original()

    if hasattr(torch._C, "_cuda_init"):
        around(torch._C, "_cuda_init", start_cuda, __name__)
    events.send(Applied(remedy=NAME))
