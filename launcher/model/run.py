"""The run record. docs/reference.md describes its JSON."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, TypeVar

from launcher.inside.safe_train_inside.protocol import Event, Progress, Training, read_event
from launcher.model.failure import Figures, Kind
from launcher.model.settings import Settings

N = TypeVar("N", bound=Event)
Status = Literal["running", "succeeded", "failed", "interrupted"]


def now() -> str:
    return datetime.now().astimezone().isoformat(timespec="milliseconds")


def moment(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def seconds_between(started: str, ended: str | None) -> float:
    """Without an end, until now."""
    return max(moment(ended or now()) - moment(started), 0)


@dataclass
class Pace:
    """Of a job that uses the host's memory on every step. Times are seconds, and None where unknown."""

    step: float | None
    step_before: float | None
    left: float | None
    measured: float  # when, since 1970
    spilled: float = 0  # as a share of the card
    goes_on: bool = True

    @property
    def slowdown(self) -> float | None:
        return self.step / self.step_before if self.step and self.step_before else None


@dataclass
class CardUse:
    """One card during one attempt. Sizes are bytes, and None where NVML would not say."""

    id: str
    uuid: str
    name: str | None
    total: int | None
    room: int | None  # the least that other programs left for the job
    peak: int | None = None  # the most that the job was seen to hold
    samples: list[tuple[int, int]] = field(default_factory=list)  # (seconds, MiB in use by anyone)
    pages: bool = True  # its driver can page to the host's memory


@dataclass
class Attempt:
    number: int
    settings: dict[str, Any]  # the knobs, with the rungs' `env` and `args`
    position: Settings
    command: list[str]
    changes: list[str]  # from the attempt before it, in words
    gpus: list[str]
    cards: list[CardUse]
    log: str | None
    resumed_from: str | None = None
    started: str = field(default_factory=now)
    ended: str | None = None
    exit_code: int | None = None
    ended_by: str | None = None  # why the launcher ended it, or "signal"
    kind: Kind | None = None
    evidence: list[str] = field(default_factory=list)
    advice: str = ""
    figures: Figures = field(default_factory=Figures)
    notes: list[dict[str, Any]] = field(default_factory=list)  # from the code inside the job
    recoveries: list[dict[str, Any]] = field(default_factory=list)  # the remedies applied in place
    watched: bool | None = None  # whether the hooks reached the job; None if they were off
    phase: str | None = None  # where it failed: setup, training or evaluation
    outlook: str = ""  # see decision/retry_hints.py
    passed_over: list[str] = field(default_factory=list)  # the rungs that could not help after it, and why
    pace: Pace | None = None
    # The files that it read as an earlier attempt had left them, each with the step at which that wrote it.
    reread: dict[str, int] = field(default_factory=dict)
    unlike_start: str = ""  # how else its files may have differed from those that the first attempt found

    def events(self, *topics: type[N]) -> list[N]:
        return [event for event in map(read_event, self.notes) if isinstance(event, topics)]

    @property
    def training(self) -> Training:
        return merged(self.events(Training))

    @property
    def steps(self) -> int:
        return max((each.steps for each in self.events(Progress)), default=0)


def merged(events: Iterable[Training]) -> Training:
    """The first word on each fact."""
    facts = [item for event in events for item in vars(event).items() if item[1] is not None]
    return Training(**dict(reversed(facts)))


@dataclass
class Run:
    id: str
    command: list[str]
    folder: str
    ladder: str
    host: str
    pid: int
    version: str
    status: Status = "running"
    exit_code: int | None = None
    started: str = field(default_factory=now)
    ended: str | None = None
    reason: str = ""  # why it did not succeed
    advice: str = ""
    effective_batch_kept: bool = True
    fidelity: str | None = None  # None in a record from before there was one
    remarks: list[str] = field(default_factory=list)  # what the changes mean for the experiment
    warnings: list[str] = field(default_factory=list)
    protected: list[str] = field(default_factory=list)  # folders with copies of checkpoints
    slurm_job: str | None = None
    code: dict[str, int | None] = field(default_factory=dict)  # a checksum of each script that it ran
    attempts: list[Attempt] = field(default_factory=list)
