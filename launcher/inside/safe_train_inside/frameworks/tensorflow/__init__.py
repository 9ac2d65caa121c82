"""TensorFlow: its functions, hand-written loops and sessions. The adapter of Keras builds on this one."""

import functools

from ...imports import after_import
from ...protocol import JobConfig
from . import fraction, unified_memory
from .failures import Failures
from .interception import Interception
from .observer.loops import Loops
from .observer.sessions import Sessions
from .rescue.functions import Functions
from .rescue.garbage import Garbage
from .session_recompute import SessionRecompute
from .stage import Stage


class Adapter:
    """Holds all that is known of this process's TensorFlow."""

    def __init__(self, job_config: JobConfig) -> None:
        fraction.install(job_config)
        unified_memory.install(job_config)
        self.interception = interception = Interception()
        self.stage = stage = Stage()
        self.failures = Failures(interception)
        self.loops = Loops(interception, stage)
        Sessions(interception, stage, SessionRecompute(job_config, stage))
        self.garbage = Garbage(job_config, interception, stage)
        self.functions = Functions(job_config, interception, stage, self.failures, self.garbage)
        after_import("tensorflow", interception.install)
        after_import("tensorflow", self.functions.install)


@functools.lru_cache(maxsize=None)
def install(job_config: JobConfig) -> Adapter:
    return Adapter(job_config)
