"""A job of the queue: its state, which anyone may be shown, and its order, which is private."""

import json
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, get_args

from launcher.batch.queue.owner import Owner
from launcher.model.job import Job
from launcher.model.run import now
from launcher.run.options import Options
from launcher.units import Size

FORMAT = 1
# `waiting` has a worker but no card, so its command has not been started. `submitted` is Slurm's.
State = Literal[
    "queued", "waiting", "running", "submitted", "succeeded", "failed", "interrupted", "cancelled"
]
Stop = Literal["cancelled", "interrupted"]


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
    leaseless: bool = False  # no lease keeps other jobs from starting beside it
    slurm_job: str | None = None
    stop: Stop | None = None  # asked for, and seen to by its worker
    exit_code: int | None = None
    reason: str = ""

    @property
    def active(self) -> bool:
        return self.state in ("waiting", "running", "submitted")

    @property
    def over(self) -> bool:
        return not self.active and self.state != "queued"

    @property
    def active_here(self) -> bool:
        return self.state in ("waiting", "running") and self.owner is not None and self.owner.is_here

    def queued_again(self, run: str | None) -> "Entry":
        return Entry(self.id, self.command, self.folder, self.revision, added=self.added, run=run)

    def ended_as(self, state: State, reason: str = "", exit_code: int | None = None) -> "Entry":
        return replace(self, state=state, reason=reason, exit_code=exit_code, ended=now(), stop=None)


@dataclass(frozen=True)
class Order:
    job: Job
    options: Options


def entry_text(entry: Entry) -> str:
    return json.dumps({"format": FORMAT, **asdict(entry)}) + "\n"


def order_text(order: Order) -> str:
    job, options = order.job, asdict(order.options)
    document = {"format": FORMAT, "argv": job.argv, "folder": job.folder, "env": job.env, "options": options}
    return json.dumps(document, default=str) + "\n"


def parse_entry(text: bytes) -> Entry:
    """Raises ValueError for anything but an entry that this version can read."""
    try:
        document = _document(text)
        document |= {name: document[name] and Owner(**document[name]) for name in ("owner", "runner")}
        entry = Entry(**_known(Entry, document))
        texts = [*entry.command, *entry.gpus, entry.folder, entry.reason, entry.run or ""]
        for moment in filter(None, (entry.added, entry.started, entry.ended)):
            datetime.fromisoformat(moment)
    except (KeyError, TypeError) as error:
        raise ValueError(f"it is not a queue entry: {error!r}") from None
    complete = not entry.active or (entry.owner and entry.run)
    if entry.state not in get_args(State) or not complete or not all(isinstance(t, str) for t in texts):
        raise ValueError("it is not a queue entry")
    return entry


def parse_order(text: bytes) -> Order:
    """Raises ValueError, which never quotes the environment."""
    try:
        document = _document(text)
        options = _known(Options, document["options"])
        options["min_free"] = options["min_free"] and Size(**options["min_free"])
        options["report"] = options["report"] and Path(options["report"])
        job = Job(tuple(document["argv"]), Path(document["folder"]), dict(document["env"]))
        return Order(job, Options(**options))
    except (KeyError, TypeError):
        raise ValueError("it is not an order") from None


def _document(text: bytes) -> Any:
    document = json.loads(text)
    if document["format"] > FORMAT:
        raise ValueError("it was written by a newer safe-train")
    return document


def _known(shape: type[Entry | Options], document: dict[str, Any]) -> dict[str, Any]:
    return {each.name: document[each.name] for each in fields(shape) if each.name in document}
