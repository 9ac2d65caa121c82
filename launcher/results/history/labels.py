"""Which job of the queue a run is. It lies in the run's folder, so it outlasts `queue clear`."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from launcher.record.files import make_private, write_whole
from launcher.record.paths import RunPaths, home

FORMAT = 1
_FILE = "job.json"


class Label(NamedTuple):
    job: int
    name: str
    sweep: int | None  # the number of the sweep's first job
    values: dict[str, str]  # this job's, from the sweep's grid
    added: str  # tells apart the sweeps of a queue that was deleted, and began again at 1
    edited: bool  # a retry has changed its command


def write_label(run_id: str, label: Label) -> None:
    folder = RunPaths.of(run_id).folder
    with suppress(OSError):  # the run itself warns of the state folder
        make_private(folder)
        write_whole(folder / _FILE, json.dumps({"format": FORMAT, **label._asdict()}) + "\n")


def read_label(run_id: str, runs: Path | None = None) -> Label | None:
    """`runs` is the folder of all runs, for a caller that reads thousands."""
    try:
        with open(os.path.join(runs or home() / "runs", run_id, _FILE), "rb") as file:
            found = json.load(file)
        values = {key: str(text) for key, text in found["values"].items()}
        job, sweep = int(found["job"]), int(found["sweep"] or 0) or None
        label = Label(job, str(found["name"]), sweep, values, str(found["added"]), bool(found["edited"]))
        return label if found["format"] <= FORMAT else None
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None
