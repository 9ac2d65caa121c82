"""A job, its knobs and a launch, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from launcher.knobs.configs.edit import FileEdit
from launcher.ladder.model import Value


class Job(NamedTuple):
    """What the user asked to run."""

    argv: tuple[str, ...]
    folder: Path
    env: Mapping[str, str]


@dataclass(frozen=True)
class Launch:
    """What one attempt runs: the job with its settings applied."""

    argv: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)  # on top of the job's
    inside: Mapping[str, Any] = field(default_factory=dict)  # JSON for the code in launcher/inside
    edits: tuple[FileEdit, ...] = ()  # for the copies of config files


class Place(Protocol):
    """Somewhere a setting lives. `str(place)` names it for the user."""

    def write(self, launch: Launch, text: str) -> Launch: ...


class Binding(NamedTuple):
    place: Place
    original: str | None  # as it is written there, such as `32` or `513,513`; None if unknown
    min: float | None = None
    multiple_of: int | None = None


@dataclass(frozen=True)
class Knob:
    name: str
    bindings: tuple[Binding, ...]
    start: Value | None = None
    min: float | None = None
    multiple_of: int | None = None
    # Further groups of places, tried in turn when the job seems to ignore the ones before.
    fallbacks: tuple[tuple[Binding, ...], ...] = ()
    # True for a batch that the job divides among its cards.
    spans_gpus: bool = False


@dataclass(frozen=True)
class Plan:
    """What can be told about a job without running it."""

    knobs: Mapping[str, Knob] = field(default_factory=dict)
    missing: Mapping[str, str] = field(default_factory=dict)  # knob -> why, and the YAML that settles it
    warnings: tuple[str, ...] = ()
    gpus: int | None = 1  # None: all that are allowed
    gpus_reason: str = ""
    uses_keras: bool = False  # its source calls Keras's fit, evaluate or predict
    sources: tuple[Path, ...] = ()  # the scripts and configs that define the job
