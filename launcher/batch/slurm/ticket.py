"""What a submitted run finds in its folder: the leave to requeue itself, and a record that awaits it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from launcher.batch.slurm.policy import Policy
from launcher.model.job import Job
from launcher.model.run import Run
from launcher.record.document import read_stored, store
from launcher.record.paths import RunPaths
from launcher.record.recorder import Recorder
from launcher.record.secrets import secret_values

FORMAT = 1


def output_file(run_id: str) -> Path:
    """Takes what a run without a terminal prints."""
    return RunPaths.of(run_id).folder / "output.log"


@dataclass(frozen=True)
class Ticket(Policy):
    after: tuple[str, ...] = ()  # the runs that must have succeeded before this one starts


def write_ticket(run_id: str, policy: Policy, after: Sequence[str] = ()) -> None:
    store(_path(run_id), FORMAT, {**asdict(policy), "after": after})


def read_ticket(run_id: str) -> Ticket | None:
    """None for a run in the user's own batch script, which is not ours to run again."""
    with suppress(OSError, ValueError):
        return read_stored(_path(run_id).read_bytes(), Ticket, FORMAT, "a ticket")
    return None


def save_record(run: Run, job: Job, report: Path | None, warn: Callable[[str, str], None]) -> None:
    Recorder(run, report, secret_values(job.argv, job.env), warn).save()


def mark_waiting(run: Run) -> None:
    """It has no launcher, and Slurm will start one."""
    run.status, run.pid, run.exit_code, run.ended, run.reason, run.advice = "running", 0, None, None, "", ""


def _path(run_id: str) -> Path:
    return RunPaths.of(run_id).folder / "slurm.json"
