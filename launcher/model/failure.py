"""A failure: its kind, the lines that show it, and its figures."""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple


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


class Strength(str, Enum):
    """How much a line proves. diagnosis/signatures/README.md defines each."""

    CAUSE = "cause"
    FATAL = "fatal"
    SYMPTOM = "symptom"
    ECHO = "echo"
    WARNING = "warning"
    NOTICE = "notice"

    def __str__(self) -> str:
        return self.value

    @property
    def fatal(self) -> bool:
        """Whether the work that printed the line has failed."""
        return self in (Strength.CAUSE, Strength.FATAL, Strength.SYMPTOM)


class Signature(NamedTuple):
    """A line matches if it holds one of `phrases`, none of `unless`, and `regex`.

    A phrase is a tuple of pieces, in the form of `comparable`, that must appear in that order.
    diagnosis/signatures/README.md describes the other fields.
    """

    name: str
    kind: Kind
    strength: Strength
    advice: str
    phrases: tuple[tuple[str, ...], ...] = ()
    regex: str | None = None
    unless: tuple[str, ...] = ()
    raised_by: tuple[str, ...] = ()
    explains: tuple[str, ...] = ()
    if_alone: Kind | None = None
    tells: str | None = None
    own: bool = False


@dataclass(frozen=True)
class Figures:
    """Sizes are in bytes. None, or an empty shape, means that the log does not say."""

    requested: int | None = None
    in_use: int | None = None
    limit: int | None = None
    pool: int | None = None
    shape: tuple[int, ...] = ()
    in_keras: bool | None = None
    unallocated: int | None = None  # reserved by PyTorch, and not in use
    free: int | None = None  # on the card

    @property
    def overshoot(self) -> float:
        """At least how many times its pool the job needed."""
        limit = self.limit or self.pool
        return max(((self.in_use or 0) + (self.requested or 0)) / limit, 1) if limit else 1
