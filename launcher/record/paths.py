"""Where state lives."""

import os
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from launcher.system import state_folder


def home() -> Path:
    return Path(os.path.expanduser(os.environ.get("SAFE_TRAIN_HOME") or state_folder())).absolute()


def new_id() -> str:
    """Sorts by time, and is unique across the nodes that share a state folder."""
    return f"{datetime.now():%Y%m%d-%H%M%S}-{os.urandom(3).hex()}"


class RunPaths(NamedTuple):
    """Names every file of a run."""

    folder: Path

    @classmethod
    def of(cls, run_id: str) -> "RunPaths":
        return cls(home() / "runs" / run_id)

    @property
    def record(self) -> Path:
        return self.folder / "record.json"

    @property
    def spare(self) -> Path:
        """Holds the room for the last record, in case the disk is full by then."""
        return self.folder / "record.spare"

    @property
    def keras_backup(self) -> Path:
        return self.folder / "keras-backup"

    @property
    def traces(self) -> Path:
        return self.folder / "traces.json"

    @property
    def earlier(self) -> Path:
        return self.folder / "earlier.json"

    @property
    def stand_ins(self) -> Path:
        return self.folder / "bin"

    def log(self, attempt: int) -> Path:
        return self.folder / f"attempt-{attempt}.log"

    def events(self, attempt: int) -> Path:
        return self.folder / f"attempt-{attempt}.events"

    def configs(self, attempt: int) -> Path:
        return self.folder / f"attempt-{attempt}-configs"

    def checkpoints(self, attempt: int) -> Path:
        return self.folder / f"attempt-{attempt}-checkpoints"
