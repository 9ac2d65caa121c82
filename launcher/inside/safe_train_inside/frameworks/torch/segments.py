"""`expandable_segments`: adds it to the settings of PyTorch's allocator, and keeps the user's others."""

import os
import re
from typing import Any

from ... import events
from ...patching import around
from ...protocol import Applied, JobConfig

NAME = "expandable_segments"
# Every release reads the first. Where both are set it wins, and the second is not read at all.
VARIABLES = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")
_SETTING = re.compile(r"(?:\[[^\]]*\]|[^,])+")  # a list in brackets has commas of its own


def variable(env: "Any") -> str:
    """The one that PyTorch reads."""
    return next((name for name in VARIABLES if name in env), VARIABLES[0])


def merged(settings: str) -> str:
    others = [each.strip() for each in _SETTING.findall(settings) if NAME not in each]
    return ",".join([*filter(None, others), f"{NAME}:True"])


def install(job_config: JobConfig) -> None:
    def set_variable(original: Any, env: Any, name: Any, value: Any) -> None:
        original(env, name, merged(value) if name in VARIABLES else value)

    if job_config.settings.get(NAME):
        around(type(os.environ), "__setitem__", set_variable, __name__)  # the script may set it later
        name = variable(os.environ)
        os.environ[name] = os.environ.get(name, "")
        events.send(Applied(remedy=NAME))
