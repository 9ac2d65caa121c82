"""A fraction above 1 makes TensorFlow allocate memory that the driver may page to the host."""

from typing import Any

from ... import events
from ...protocol import JobConfig
from ..paging import NAME, Paging
from .config import change_everywhere


def install(job_config: JobConfig) -> None:
    paging = Paging(job_config)

    def change(config: Any) -> None:
        options, refusal = config.gpu_options, ""
        with events.tolerated(f"{NAME} is not available"):
            if options.experimental.virtual_devices:
                refusal = "the script sets its own `memory_limit`"
            elif options.per_process_gpu_memory_fraction > 1 and NAME not in job_config.settings:
                refusal = "the script uses it already"
            times = paging.times(refusal)
            if times:
                options.per_process_gpu_memory_fraction = times

    if paging.is_wanted:
        change_everywhere(change, NAME)
