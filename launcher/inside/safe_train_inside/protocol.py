"""What the launcher and the code inside a job say to each other. Both import this module.

Orders go in through one variable. Notes come out as lines of JSON in one file.
Importing `json` or `typing` would double the start of a small Python process. So the types are plain classes,
and JSON goes through the C code beneath `json`.
"""

import _json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Mapping, Optional, Sequence

    from typing_extensions import dataclass_transform

    @dataclass_transform(kw_only_default=True)
    class _Fields: ...

else:
    _Fields = object

VERSION = 1
VARIABLE = "SAFE_TRAIN_INSIDE"
FIDELITIES = ("exact", "equivalent", "unverified", "changed")  # the best first


def keeps(fidelity: str, least: str) -> bool:
    """`least` is what --fidelity takes: exact, equivalent or any."""
    return least == "any" or FIDELITIES.index(fidelity) <= FIDELITIES.index(least)


class Message(_Fields):
    def __init__(self, **fields: "Any") -> None:
        vars(self).update(fields)


class Orders(Message):
    watch: bool = False  # report what the job does
    # The remedies that may be applied without a restart, in the ladder's order, each as [name, value].
    # A value is True, a number, or "double" for as many as it takes.
    in_place: "Sequence[Sequence[Any]]" = ()
    fidelity: str = "any"  # the least that a remedy or a resume must keep: see `keeps`
    settings: "Mapping[str, Any]" = {}  # the remedies that are on from the start, by their names in a ladder
    constants: "Sequence[Mapping[str, Any]]" = ()  # values to replace in Python source
    files: "Sequence[Mapping[str, Any]]" = ()  # edited copies to read in place of config files
    given: "Sequence[Mapping[str, Any]]" = ()  # values to replace at a parser or a loader
    backup: str = ""  # the folder that one attempt leaves its training in for the next
    backup_every_epoch: bool = False  # the ladder asks for it; otherwise backups go by time
    folder: str = ""  # where the command was typed
    earlier: str = ""  # a JSON file whose `written` has the files of earlier attempts
    failed_handlers: "Sequence[str]" = ()  # of earlier attempts: see Offer
    stand_ins: "Sequence[str]" = ()  # variables that cap the memory only in case this code does not load
    visible: str = ""  # CUDA_VISIBLE_DEVICES, as the launcher set it
    card_mib: int = 0  # 0 if unknown
    notes: str = ""  # the file to write them to

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def but(self, **changes: "Any") -> "Orders":
        return Orders(**{**vars(self), **changes})


class _Decoder:
    strict, object_hook, object_pairs_hook = True, None, None
    parse_int, parse_float, parse_constant = int, float, float


def from_json(text: str) -> "Any":
    return _json.make_scanner(_Decoder)(text, 0)[0]  # type: ignore[arg-type]


def _to_json(value: "Any") -> str:
    encode = _json.make_encoder(None, str, _json.encode_basestring_ascii, None, ":", ",", False, True, True)
    return "".join(encode(value, 0))


def write_orders(orders: Orders) -> str:
    return f"{VERSION} {_to_json({name: value for name, value in vars(orders).items() if value})}"


def read_orders(text: str) -> Orders:
    version, _, fields = text.partition(" ")
    if version != str(VERSION):
        raise ValueError("it was started by another version of safe-train")
    return Orders(**from_json(fields))


class Note(Message):
    """Its topic is its class's name in small letters."""

    process: int = 0
    rank: "Optional[int]" = None
    time: float = 0
    say: str = ""  # a sentence for the run's summary


class Trouble(Note):
    """Some of this code failed, and the job went on without it."""


class Fraction(Note):
    framework: str


class Started(Note):
    """A Python process, other than a fork."""

    program: str = ""  # its script, where it has one
    parent: int = 0


class Ended(Note):
    """A process has come to its end with no exception. One that was killed says nothing."""


class Died(Note):
    """An exception has ended a process."""

    program: str = ""
    arguments: "Sequence[str]" = ()
    parent: int = 0
    error: str = ""  # its type
    message: str = ""
    frames: "Sequence[Sequence[Any]]" = ()  # [file, line, function], the outermost first


class Used(Note):
    """What a process has taken in since its last such note. Libraries' files are left out."""

    modules: "Mapping[str, Optional[int]]" = {}  # each with a checksum of its text
    inputs: "Mapping[str, Optional[int]]" = {}  # small files that it read, likewise
    variables: "Sequence[str]" = ()


class Given(Note):
    """What one process was given, and what it gave to its loaders. Each replaces the one before it."""

    program: str = ""
    arguments: "Sequence[str]" = ()
    folder: str = ""  # where it started
    notebook: bool = False
    values: "Mapping[str, int]" = {}  # the counts that its parser took, or that a notebook's cells assign
    described: "Mapping[str, str]" = {}  # the help of those whose help speaks of a batch
    # Each has call, frames ([file, line], the innermost first), shuffles and sizes (by the argument's name).
    loaders: "Sequence[Mapping[str, Any]]" = ()


class Wrote(Note):
    path: str  # a file, a folder, or a prefix that ends in *; empty once there are too many to name
    appends: bool = False
    step: int = 0


class Reread(Note):
    """A process has read a file as an earlier attempt left it."""

    path: str
    step: int = 0
    saved: int = 0  # the step at which it was written, which the launcher adds


class Progress(Note):
    """How far one process has come. Each replaces the one before it."""

    framework: str = ""
    phase: "Optional[str]" = None  # setup, training or evaluation; None if the framework does not show it
    steps: int = 0  # updates of the weights; after a resume, with those of earlier attempts where known
    epochs: "Optional[int]" = None  # finished ones
    total_steps: "Optional[int]" = None
    total_epochs: "Optional[int]" = None
    began: "Optional[float]" = None  # when this process made its first step
    trained: bool = False  # a training has finished, and no other has begun
    memory: "Sequence[Sequence[int]]" = ()  # [step, bytes held], at steps 1, 2, 4, 8 and so on


class Training(Note):
    """What one process's training is like, as far as it has been seen. Each replaces the one before it."""

    batch: "Optional[int]" = None  # examples in the first training pass, before any slicing of ours
    passes: "Optional[int]" = None  # passes in the first update, not counting our slices
    examples: "Optional[int]" = None  # in the first update
    averaged: "Optional[bool]" = None  # whether the passes' losses are averaged, and not added up
    learning_rate: "Optional[float]" = None  # as the first optimiser was given it, before any schedule
    batch_statistics: "Optional[bool]" = None  # a layer that trains on them, as BatchNorm does
    random_layers: "Optional[bool]" = None
    evaluation_batch: "Optional[int]" = None  # examples in the latest pass without gradients


class Offer(Note):
    """Whether an adapter could apply a remedy to this job, from the start of the next attempt.

    It is sent at the latest as the job runs out of memory. A remedy with no offer is passed over.
    """

    remedy: str
    refusal: str = ""  # why not, as the end of a sentence
    fidelity: str = "exact"
    most: "Optional[int]" = None  # for a count, the highest that makes sense
    now: "Optional[float]" = None  # for a share of the card, what the job has without it
    failed_handler: str = ""  # where the script caught its lack of memory, and then died all the same


class Applied(Note):
    """A remedy is at work. Without this note, one that was ordered counts as not seen."""

    remedy: str
    value: "Any" = True  # as a ladder would give it
    fidelity: str = "exact"
    in_place: bool = False  # after a failed allocation, and not from the start
    phase: "Optional[str]" = None
    step: "Optional[int]" = None
    batch: "Optional[int]" = None  # the examples that it was applied to


class Declined(Note):
    """A remedy that was ordered does nothing here."""

    remedy: str = "micro_batches"  # the only one in records that name none
    text: str  # why, as the end of a sentence
    phase: "Optional[str]" = None


class Resumed(Note):
    """Training goes on from what an earlier attempt left."""

    fidelity: str = "exact"
    epoch: "Optional[int]" = None
    step: "Optional[int]" = None
    saved: "Optional[float]" = None  # when that state was saved, which tells how much work was lost
    files: "Sequence[str]" = ()  # the job's own files or folders that were loaded for it


class Backup(Note):
    epoch: "Optional[int]" = None


class Cards(Note):
    """The cards as one process sees them. Each replaces the one before it."""

    visible: "Optional[str]" = None  # CUDA_VISIBLE_DEVICES
    order: "Optional[str]" = None  # CUDA_DEVICE_ORDER
    frameworks: "Sequence[str]" = ()  # of torch, tensorflow and jax, those that it has imported
    seen: "Sequence[str]" = ()  # the cards' UUIDs in hex, as CUDA shows them once it has been started
    used: "Sequence[str]" = ()  # of those, the ones that it has opened


_TOPICS = {topic.__name__.lower(): topic for topic in Note.__subclasses__()}


def write_note(note: Note) -> bytes:
    return _to_json({**vars(note), "topic": type(note).__name__.lower()}).encode() + b"\n"


def read_note(fields: "Mapping[str, Any]") -> Note:
    if fields.get("topic") == "split":  # as older records have it
        return Applied(**{**fields, "remedy": "micro_batches"})
    return _TOPICS.get(fields.get("topic", ""), Note)(**fields)
