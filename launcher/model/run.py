"""The run record. docs/record.md describes its JSON."""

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

    def events(self, *topics: type[N]) -> list[N]:
        return [event for event in map(read_event, self.notes) if isinstance(event, topics)]

    @property
    def training(self) -> Training:
        return merged(self.events(Training))

    @property
    def steps(self) -> int:
        return max((each.steps for each in self.events(Progress)), default=0)


def merged(notes: Iterable[Training]) -> Training:
    """The first word on each fact."""
    facts = [item for event in notes for item in vars(event).items() if item[1] is not None]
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
    attempts: list[Attempt] = field(default_factory=list)
