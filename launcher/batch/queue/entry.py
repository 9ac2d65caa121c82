"""A job of the queue: its state, which anyone may be shown, and its order, which is private."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Literal, TypedDict

from launcher.batch.queue.owner import Owner
from launcher.model.job import Job
from launcher.model.run import moment, now
from launcher.record.document import read_stored
from launcher.record.secrets import mask_command, scrub, secret_values
from launcher.results.history.labels import Label
from launcher.run.options import Options

FORMAT = 2  # a runner of format 1 would start a job before those that it waits for
# `waiting` has a worker but no card, so its command has not been started. `submitted` is Slurm's.
State = Literal[
    "queued", "waiting", "running", "submitted", "succeeded", "failed", "interrupted", "cancelled"
]
Stop = Literal["cancelled", "interrupted"]
_KEPT_BY_A_RETRY = "revision added name after priority sweep values demand order edited larger_than"
CPU_DEMAND = 1


@dataclass(frozen=True)
class Entry:
    id: int
    command: list[str]  # with secrets masked
    folder: str
    revision: int = 1
    state: State = "queued"
    added: str = field(default_factory=now)
    started: str | None = None
    ended: str | None = None
    run: str | None = None  # on a queued job, the run that it will go on with
    owner: Owner | None = None  # its worker, or whoever submitted it
    runner: Owner | None = None
    gpus: list[str] = field(default_factory=list)
    leaseless: bool = False  # no lease or promise keeps other jobs from starting beside it
    slurm_job: str | None = None
    stop: Stop | None = None  # asked for, and seen to by its worker
    exit_code: int | None = None
    reason: str = ""
    name: str = ""
    after: list[int] = field(default_factory=list)  # the jobs that must succeed first
    priority: int = 0
    sweep: int | None = None  # the number of its sweep's first job
    values: dict[str, str] = field(default_factory=dict)  # from the sweep's grid
    demand: int = 0  # the same for jobs that ask for the same cards
    order: int = 0  # how often a retry has changed its order
    edited: bool = False  # a retry has changed its command
    wanted: int = 0  # how many cards it holds or waits for
    larger_than: int = 0  # bytes: a card of this size proved too small for it
    released: bool = False  # its command has succeeded, and what that left running holds no place

    @property
    def active(self) -> bool:
        return self.state in ("waiting", "running", "submitted")

    @property
    def over(self) -> bool:
        return not self.active and self.state != "queued"

    @property
    def active_here(self) -> bool:
        return self.state in ("waiting", "running") and self.owner is not None and self.owner.is_here

    @property
    def has_place(self) -> bool:
        return self.active_here and not self.released

    @property
    def is_done(self) -> bool:
        """Whether the jobs that wait for it may start."""
        return self.state == "succeeded" or self.released

    @property
    def lacks_cards(self) -> bool:
        """Its worker waits for cards that other programs hold."""
        return self.state == "waiting" and self.active_here and not self.gpus and self.wanted > 0

    @property
    def label(self) -> Label:
        return Label(self.id, self.name, self.sweep, self.values, self.added, self.edited)

    def queued_again(self, run: str | None) -> "Entry":
        kept = {name: getattr(self, name) for name in _KEPT_BY_A_RETRY.split()}
        return Entry(self.id, self.command, self.folder, run=run, **kept)

    def ended_as(self, state: State, reason: str = "", exit_code: int | None = None) -> "Entry":
        ended = replace(self, state=state, reason=reason, exit_code=exit_code, ended=now(), stop=None)
        return replace(ended, released=self.released and state != "failed")


@dataclass(frozen=True)
class Order:
    job: Job
    options: Options

    def shown(self, words: Iterable[str]) -> list[str]:
        """Without the job's secrets."""
        return list(scrub(list(words), secret_values(self.job.argv, self.job.env)))

    @property
    def command(self) -> list[str]:
        return self.shown(mask_command(self.job.argv))


def entry_text(entry: Entry) -> str:
    return json.dumps({"format": FORMAT, **asdict(entry)}) + "\n"


def order_text(order: Order) -> str:
    job, options = order.job, asdict(order.options)
    document = {"format": FORMAT, "argv": job.argv, "folder": job.folder, "env": job.env, "options": options}
    return json.dumps(document, default=str) + "\n"


def parse_entry(text: bytes) -> Entry:
    """Raises ValueError for anything but an entry that this version can read."""
    entry = read_stored(text, Entry, FORMAT, "a queue entry")
    for time in filter(None, (entry.added, entry.started, entry.ended)):
        moment(time)
    if entry.active and not (entry.owner and entry.run):
        raise ValueError("it is not a queue entry")
    return entry


class _StoredOrder(TypedDict):
    argv: tuple[str, ...]
    folder: Path
    env: dict[str, str]
    options: Options


def parse_order(text: bytes) -> Order:
    """Raises ValueError, which never quotes the environment."""
    stored = read_stored(text, _StoredOrder, FORMAT, "an order")
    return Order(Job(stored["argv"], stored["folder"], stored["env"]), stored["options"])
