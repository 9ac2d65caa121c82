"""Which job of the queue a run is. It lies in the run's folder, so it outlasts `queue clear`."""

from contextlib import suppress
from dataclasses import dataclass

from launcher.record.document import read_stored, store
from launcher.record.paths import RunPaths

FORMAT = 1
_FILE = "job.json"


@dataclass(frozen=True)
class Label:
    job: int
    name: str
    sweep: int | None  # the number of the sweep's first job
    values: dict[str, str]  # this job's, from the sweep's grid
    added: str  # tells apart the sweeps of a queue that was deleted, and began again at 1
    edited: bool  # a retry has changed its command


def write_label(run_id: str, label: Label) -> None:
    with suppress(OSError):  # the run itself warns of the state folder
        store(RunPaths.of(run_id).folder / _FILE, FORMAT, vars(label))


def read_label(run_id: str) -> Label | None:
    with suppress(OSError, ValueError):
        return read_stored((RunPaths.of(run_id).folder / _FILE).read_bytes(), Label, FORMAT, "a label")
    return None
