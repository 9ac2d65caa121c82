"""What the launcher and the code inside a job say to each other. Both import this module.

Orders go in through one variable. Notes come out as lines of JSON in one file.
Importing `json` or `typing` would double the start of a small Python process, so neither is imported early.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, List, Mapping, Optional, Sequence

    from typing_extensions import dataclass_transform

    @dataclass_transform(kw_only_default=True)
    class _Fields: ...

else:
    _Fields = object

VERSION = 1
VARIABLE = "SAFE_TRAIN_INSIDE"


class Message(_Fields):
    def __init__(self, **fields: "Any") -> None:
        vars(self).update(fields)


class Orders(Message):
    settings: "Mapping[str, Any]" = {}  # the remedies that are on from the start, by their names in a ladder
    constants: "Sequence[Mapping[str, Any]]" = ()  # values to replace in Python source
    files: "Sequence[Mapping[str, Any]]" = ()  # edited copies to read in place of config files
    backup: str = ""  # the folder that one attempt leaves its training in for the next
    stand_ins: "Sequence[str]" = ()  # variables that cap the memory only in case this code does not load
    card_mib: int = 0  # 0 if unknown
    notes: str = ""  # the file to write them to

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def but(self, **changes: "Any") -> "Orders":
        return Orders(**{**vars(self), **changes})


def write_orders(orders: Orders) -> str:
    import json

    given = {name: value for name, value in vars(orders).items() if value}
    return f"{VERSION} {','.join(given)} {json.dumps(given)}"


def order_names(text: str) -> "List[str]":
    """The orders that are given, at no cost of parsing them."""
    version, names, _ = text.split(" ", 2)
    if version != str(VERSION):
        raise ValueError("it was started by another version of safe-train")
    return names.split(",")


def read_orders(text: str) -> Orders:
    import json

    return Orders(**json.loads(text.split(" ", 2)[2]))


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


class Split(Note):
    batch: "Optional[int]" = None


class Declined(Note):
    text: str


class Backup(Note):
    epoch: "Optional[int]" = None


_TOPICS = {topic.__name__.lower(): topic for topic in Note.__subclasses__()}


def write_note(note: Note) -> bytes:
    import json

    return json.dumps({**vars(note), "topic": type(note).__name__.lower()}).encode() + b"\n"


def read_note(fields: "Mapping[str, Any]") -> Note:
    return _TOPICS.get(fields.get("topic", ""), Note)(**fields)
