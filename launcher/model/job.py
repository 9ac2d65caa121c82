"""A job, its knobs and a launch, as plain data."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

from launcher.inside.safe_train_inside.protocol import JobConfig
from launcher.model.ladder import Value


class Job(NamedTuple):
    """What the user asked to run."""

    argv: tuple[str, ...]
    folder: Path
    env: Mapping[str, str]


class FileEdit(NamedTuple):
    """One change to a config file's copy."""

    path: Path
    key: str
    line: int  # tells apart keys that are repeated
    text: str


class Launch(NamedTuple):
    """What one attempt runs: the job with its settings applied."""

    argv: tuple[str, ...]
    env: Mapping[str, str] = {}  # on top of the job's
    job_config: JobConfig = JobConfig()
    edits: tuple[FileEdit, ...] = ()  # for the copies of config files


class Place(Protocol):
    """Somewhere a setting lives. `str(place)` names it for the user."""

    def write(self, launch: Launch, text: str) -> Launch: ...


class Binding(NamedTuple):
    place: Place
    original: str | None  # as it is written there, such as `32` or `513,513`; None if unknown
    min: float | None = None
    multiple_of: int | None = None


class Knob(NamedTuple):
    name: str
    bindings: tuple[Binding, ...]
    start: Value | None = None
    min: float | None = None
    multiple_of: int | None = None
    # Further groups of places, tried in turn when the job seems to ignore the ones before.
    fallbacks: tuple[tuple[Binding, ...], ...] = ()
    # True for a batch that the job divides among its cards.
    spans_gpus: bool = False


class NamedGpus(NamedTuple):
    """Cards that a job picks by itself."""

    ids: str  # such as `0,1`
    physical: bool  # it writes them into CUDA_VISIBLE_DEVICES; otherwise they count among the visible ones
    where: str


class Plan(NamedTuple):
    """What can be told about a job without running it."""

    knobs: Mapping[str, Knob] = {}
    missing: Mapping[str, str] = {}  # knob -> why, and the YAML that settles it
    warnings: tuple[str, ...] = ()
    gpus: int | None = 1  # None: all that are allowed
    gpus_reason: str = ""
    sources: tuple[Path, ...] = ()  # the scripts and configs that define the job
    named_gpus: NamedGpus | None = None
    gpus_guessed: bool = False  # the source only shows that it may use several
    batch_per_gpu: str = ""  # the sign that its effective batch grows with the cards that it sees
