"""The kinds of failure. Each has its own remedy."""

from enum import Enum


class Kind(str, Enum):
    GPU_OOM = "gpu_oom"
    GPU_INIT = "gpu_init"
    GPU_BUSY = "gpu_busy"
    GPU_FAULT = "gpu_fault"
    HOST_OOM = "host_oom"
    ENVIRONMENT = "environment"
    OTHER = "other"
    NONE = "none"

    def __str__(self) -> str:
        return self.value

    @property
    def retryable(self) -> bool:
        return self not in (Kind.ENVIRONMENT, Kind.OTHER, Kind.NONE)

    @property
    def meaning(self) -> str:
        return _MEANINGS[self]


_MEANINGS = {
    Kind.GPU_OOM: "the work does not fit in the GPU's memory",
    Kind.GPU_INIT: "cuDNN or another GPU library found no memory to start in",
    Kind.GPU_BUSY: "other programs hold the GPU",
    Kind.GPU_FAULT: "the GPU or its driver failed",
    Kind.HOST_OOM: "the machine's own memory ran out",
    Kind.ENVIRONMENT: "a driver or library is missing or mismatched",
    Kind.OTHER: "the script stopped with an error of its own",
    Kind.NONE: "no failure",
}
