"""What safe-train does inside a job's process."""

import os

from . import events, protocol
from .frameworks import ADAPTERS
from .imports import before_import

# The fields that need a module from the very start. Each has an `install`, as an adapter does.
# The observer comes last, so that it sees the job's own calls before any edit does.
_EARLY = {
    "constants": "edits.constants",
    "files": "edits.redirect",
    "stand_ins": "frameworks.fraction",
    "watch": "observer",
}


def install() -> None:
    job_config = protocol.read_job_config(os.environ[protocol.VARIABLE])

    def load(name: str) -> None:
        with events.tolerated(f"safe-train's {name} could not be loaded"):
            __import__(f"{__name__}.{name}", fromlist=["install"]).install(job_config)

    events.send_to(lambda: job_config.events)
    for field in vars(job_config):
        if not hasattr(protocol.JobConfig, field):
            events.warn(f"The code inside the job does not know the setting `{field}`.")
    for field, module in _EARLY.items():
        if getattr(job_config, field):
            load(module)
    for adapter, libraries in ADAPTERS.items():
        before_import(libraries, lambda name=f"frameworks.{adapter}": load(name))  # type: ignore[misc]
