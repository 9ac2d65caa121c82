"""What the launcher and the code inside a job say to each other. Both import this module.

The job config goes in through one variable. Events come out as lines of JSON in one file.
The types are plain classes, since Python 3.6 has no dataclasses.
"""

import json
import re
from typing import TYPE_CHECKING, Any, Mapping, Optional, Sequence

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform

    @dataclass_transform(kw_only_default=True)
    class _Fields: ...

else:
    _Fields = object

VERSION = 1
VARIABLE = "SAFE_TRAIN_INSIDE"
# After the events' path, it names a file that a process deletes if it loses one. That works on a full disk.
NONE_LOST = ".whole"
FIDELITIES = ("exact", "equivalent", "unverified", "changed")  # the best first
CLIENT_PROGRAMS = re.compile(r"(?<![\w.-])(curl|wget|ssh|nc|psql|mysql|mongosh|redis-cli)(?![\w./-])")


def keeps(fidelity: str, least: str) -> bool:
    """`least` is what --fidelity takes: exact, equivalent or any."""
    return least == "any" or FIDELITIES.index(fidelity) <= FIDELITIES.index(least)


class Message(_Fields):
    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)


class JobConfig(Message):
    watch: bool = False  # report what the job does
    # The remedies that may be applied without a restart, in the ladder's order, each as [name, value].
    # A value is True, a number, or "double" for as many as it takes.
    in_place: Sequence[Sequence[Any]] = ()
    fidelity: str = "any"  # the least that a remedy or a resume must keep: see `keeps`
    in_place_fidelity: str = "any"  # likewise, and `exact` while an exact remedy with a restart is left
    settings: Mapping[str, Any] = {}  # the remedies that are on from the start, by their names in a ladder
    constants: Sequence[Mapping[str, Any]] = ()  # values to replace in Python source
    files: Sequence[Mapping[str, Any]] = ()  # edited copies to read in place of config files
    given: Sequence[Mapping[str, Any]] = ()  # values to replace at a parser or a loader
    backup: str = ""  # the folder that one attempt leaves its training in for the next
    resume_after: float = 0  # seconds; a training that would lose less work than this begins again
    backup_every_epoch: bool = False  # the ladder asks for it; otherwise backups go by time
    folder: str = ""  # where the command was typed
    earlier: str = ""  # a JSON file whose `written` has the files of earlier attempts
    failed_handlers: Sequence[str] = ()  # of each Raised that an earlier attempt did not outlive
    stand_ins: Sequence[str] = ()  # variables that cap the memory only in case this code does not load
    visible: str = ""  # CUDA_VISIBLE_DEVICES, as the launcher set it
    card_mib: int = 0  # 0 if unknown
    events: str = ""  # the file to write them to

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def allows(self, remedy: str) -> bool:
        """From the start, or in place."""
        return remedy in self.settings or any(name == remedy for name, _ in self.in_place)

    def but(self, **changes: Any) -> "JobConfig":
        return JobConfig(**{**vars(self), **changes})


def write_job_config(job_config: JobConfig) -> str:
    return f"{VERSION} {json.dumps({name: value for name, value in vars(job_config).items() if value})}"


def read_job_config(text: str) -> JobConfig:
    version, _, fields = text.partition(" ")
    if version != str(VERSION):
        raise ValueError("it was started by another version of safe-train")
    return JobConfig(**json.loads(fields))


class Event(Message):
    """Its topic is its class's name in small letters."""

    process: int = 0
    rank: Optional[int] = None
    time: float = 0
    say: str = ""  # a sentence for the run's summary


class Lost(Event):
    """Some events could not be written or read. The launcher adds this one."""


class Trouble(Event):
    """Some of this code failed, and the job went on without it."""


class Fraction(Event):
    framework: str


class Started(Event):
    """A Python process, other than a fork."""

    program: str = ""  # its script, where it has one
    arguments: Sequence[str] = ()
    parent: int = 0


class Ended(Event):
    """A process has come to its end with no exception. One that was killed says nothing."""


class Died(Event):
    """An exception has ended a process."""

    program: str = ""
    arguments: Sequence[str] = ()
    parent: int = 0
    error: str = ""  # its type
    message: str = ""
    frames: Sequence[Sequence[Any]] = ()  # [file, line, function], the outermost first


class Used(Event):
    """What a process has taken in since its last such event. Libraries' files are left out."""

    modules: Mapping[str, Optional[int]] = {}  # each with a checksum of its text
    inputs: Mapping[str, Optional[int]] = {}  # small files that it read, likewise
    variables: Sequence[str] = ()


class Connected(Event):
    """A process has talked to a server. What that has changed there cannot be seen."""

    client: str = ""  # the library or program


class Given(Event):
    """What one process was given, and what it gave to its loaders. Each replaces the one before it."""

    program: str = ""
    arguments: Sequence[str] = ()
    folder: str = ""  # where it started
    notebook: bool = False
    values: Mapping[str, int] = {}  # the counts that its parser took, or that a notebook's cells assign
    described: Mapping[str, str] = {}  # the help of those whose help speaks of a batch
    # Each has call, frames ([file, line], the innermost first), shuffles and sizes (by the argument's name).
    loaders: Sequence[Mapping[str, Any]] = ()


class Wrote(Event):
    path: str  # a file, a folder, or a prefix that ends in *; empty once there are too many to name
    appends: bool = False
    step: int = 0


class Progress(Event):
    """How far one process has come. Each replaces the one before it."""

    framework: str = ""
    phase: Optional[str] = None  # setup, training or evaluation; None if the framework does not show it
    steps: int = 0  # updates of the weights; after a resume, with those of earlier attempts where known
    epochs: Optional[int] = None  # finished ones
    total_steps: Optional[int] = None
    total_epochs: Optional[int] = None
    began: Optional[float] = None  # when this process made its first step
    trained: bool = False  # a training has finished, and no other has begun
    memory: Sequence[Sequence[int]] = ()  # [step, bytes held], at steps 1, 2, 4, 8 and so on


class Training(Event):
    """What one process's training is like, as far as it has been seen. Each replaces the one before it."""

    batch: Optional[int] = None  # examples in the first training pass, before any slicing of ours
    passes: Optional[int] = None  # passes in the first update, not counting our slices
    examples: Optional[int] = None  # in the first update
    averaged: Optional[bool] = None  # whether the passes' losses are averaged, and not added up
    learning_rate: Optional[float] = None  # as the first optimiser was given it, before any schedule
    batch_statistics: Optional[bool] = None  # a layer that trains on them, as BatchNorm does
    random_layers: Optional[bool] = None
    evaluation_batch: Optional[int] = None  # examples in the latest pass without gradients


class Trained(Event):
    """One of the job's trainings, such as a fold or a trial, has come to its end."""

    number: int  # from 1, in this process
    error: str = ""  # the type of the exception that ended it, if one did
    message: str = ""
    remedies: Sequence[str] = ()  # those that were at work in it


class Offer(Event):
    """Whether an adapter could apply a remedy to this job, from the start of the next attempt.

    It is sent at the latest as the job runs out of memory. A remedy with no offer is passed over.
    """

    remedy: str
    refusal: str = ""  # why not, as the end of a sentence
    fidelity: str = "exact"
    most: Optional[int] = None  # for a count, the highest that makes sense
    now: Optional[float] = None  # for a share of the card, what the job has without it


class Applied(Event):
    """A remedy is at work. Without this event, one that was ordered counts as not seen."""

    remedy: str
    value: Any = True  # as a ladder would give it
    fidelity: str = "exact"
    in_place: bool = False  # after a failed allocation, and not from the start
    phase: Optional[str] = None
    step: Optional[int] = None
    batch: Optional[int] = None  # the examples that it was applied to


class Declined(Event):
    """A remedy that was ordered does nothing here."""

    remedy: str = "micro_batches"  # the only one in records that name none
    text: str  # why, as the end of a sentence
    phase: Optional[str] = None


class Unavailable(Event):
    """A feature cannot be had in this job, as when a library has renamed something that it needs."""

    feature: str
    text: str  # why, as the end of a sentence

    def __str__(self) -> str:
        return f"{self.feature} is not available, as {self.text}."


class Undone(Event):
    """A step that ran out of memory is about to be done again."""


class Raised(Event):
    """The framework has raised a lack of memory at the job. Each replaces the one before it of its place."""

    place: str  # the job's own line, as `FILE, line N`
    handler: str = ""  # where the job catches it, likewise
    expected: bool = False  # that handler is written for a lack of memory
    phase: Optional[str] = None
    count: int = 1
    step: int = 0  # the updates so far, at the latest of them
    message: str = ""
    outlived: bool = False  # the job has trained on after an earlier one here, which the launcher adds


class Spilling(Event):
    """A PyTorch process goes on using the host's memory on every step, and nothing faster is left to try."""

    size: int  # bytes; 0 takes back an earlier one
    step: int = 0
    step_before: Optional[float] = None  # the seconds that a step took before the first spill


class Resumed(Event):
    """Training goes on from what an earlier attempt left."""

    fidelity: str = "exact"
    epoch: Optional[int] = None
    step: Optional[int] = None
    saved: Optional[float] = None  # when that state was saved, which tells how much work was lost
    files: Sequence[str] = ()  # the job's own files or folders that were loaded for it


class Backup(Event):
    epoch: Optional[int] = None


class Cards(Event):
    """The cards as one process sees them. Each replaces the one before it."""

    visible: Optional[str] = None  # CUDA_VISIBLE_DEVICES
    order: Optional[str] = None  # CUDA_DEVICE_ORDER
    frameworks: Sequence[str] = ()  # of torch, tensorflow and jax, those that it has imported
    seen: Sequence[str] = ()  # the cards' UUIDs in hex, as CUDA shows them once it has been started
    used: Sequence[str] = ()  # of those, the ones that it has opened


_TOPICS = {topic.__name__.lower(): topic for topic in Event.__subclasses__()}


def write_event(event: Event) -> bytes:
    fields = {**vars(event), "topic": type(event).__name__.lower()}
    return json.dumps(fields, default=str, skipkeys=True).encode() + b"\n"


def read_event(fields: Mapping[str, Any]) -> Event:
    if fields.get("topic") == "split":  # as older records have it
        return Applied(**{**fields, "remedy": "micro_batches"})
    return _TOPICS.get(fields.get("topic", ""), Event)(**fields)
