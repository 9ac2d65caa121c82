"""Calls Slurm's own commands."""

import getpass
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from launcher.errors import UserError

SLURM_ENDS = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED"),
    *("NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
}
_PATIENCE, _LISTING_PATIENCE = 15, 5
_FIELDS = ("JobID", "State", "Reason", "TimeLeft", "RestartCnt", "PreemptTime")
_WIDTH = 32
# A user's own settings of these would filter a listing, or ask a question.
_PREFERENCES = ("SQUEUE_", "SCANCEL_", "SCONTROL_")


@dataclass(frozen=True)
class JobState:
    running: bool  # False once Slurm has begun to end it
    ended: bool  # its processes are gone, for good
    timed_out: bool
    preempted: bool
    restarts: int
    seconds_left: int | None  # None without a limit


def submit(options: Sequence[str], script: str, folder: Path, env: Mapping[str, str]) -> tuple[str, str]:
    """The job's id, and whatever else sbatch said."""
    # No time limit: a submission that is cut short may still have made a job.
    answer, remarks = _call(
        ["sbatch", "--parsable", *options], input=os.fsencode(script), cwd=folder, env=env
    )
    ids = re.findall(r"^(\d+)(?:;\S+)?$", answer, re.MULTILINE)
    if not ids:
        raise UserError(f"sbatch made no job. It said: {remarks or answer or 'nothing'}")
    return ids[-1], remarks


def job_state(job: str) -> JobState | None:
    """None if Slurm does not answer, or has forgotten the job."""
    layout = ",".join(f"{name}:{_WIDTH}" for name in _FIELDS)
    # Twice, since the signal that ends a job goes to all its processes, squeue among them.
    for _ in range(2):
        with suppress(UserError):
            return parse_state(_ask("squeue", "--noheader", "--states=all", "-j", job, "-O", layout), job)
    return None


def parse_state(listing: str, job: str) -> JobState | None:
    for line in listing.splitlines():
        cells = [line[n * _WIDTH : (n + 1) * _WIDTH].strip() for n in range(len(_FIELDS))]
        number, state, reason, left, restarts, preempted = cells
        if number == job:
            return JobState(
                running=state == "RUNNING",
                ended=state in SLURM_ENDS,
                timed_out=state == "TIMEOUT" or reason == "TimeLimit",
                preempted=preempted[:1].isdigit(),
                restarts=int(restarts) if restarts.isdigit() else 0,
                seconds_left=_seconds(left),
            )
    return None


def own_jobs() -> dict[str, tuple[str, int]] | None:
    """Each of the user's jobs with its state and the seconds that it has run. None without an answer."""
    with suppress(UserError, OSError, KeyError):
        layout = "--noheader", "--all", "--states=all", "--format=%A %T %M"
        listing = _ask("squeue", f"--user={getpass.getuser()}", *layout, patience=_LISTING_PATIENCE)
        rows = [line.split() for line in listing.splitlines()]
        return {row[0]: (row[1], _seconds(row[2]) or 0) for row in rows if len(row) == 3}
    return None


def _seconds(clock: str) -> int | None:
    """Of [days-][hours:]minutes:seconds."""
    if not re.fullmatch(r"\d+([-:]\d+)+", clock):
        return 0 if clock == "INVALID" else None  # how Slurm shows a time that has run out
    parts = reversed(re.split("[-:]", clock))
    return sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))


def tells_of_scancel(output: str, job: str) -> bool:
    """From 25.05 the line names the signal. Any other `DUE TO` is Slurm's own doing."""
    line = rf"\*\*\* JOB {re.escape(job)} ON \S+ CANCELLED AT \S+ (DUE to SIGNAL [^*\n]*)?\*\*\*"
    return bool(re.search(line, output))


def requeue(job: str) -> None:
    _ask("scontrol", "requeue", job)


def cancel(job: str) -> None:
    _ask("scancel", job)


def _ask(*argv: str, patience: float = _PATIENCE) -> str:
    env = {name: text for name, text in os.environ.items() if not name.startswith(_PREFERENCES)}
    return _call(argv, env={**env, "SLURM_TIME_FORMAT": "standard"}, timeout=patience)[0]


def _call(
    argv: Sequence[str],
    *,
    env: Mapping[str, str],
    input: bytes = b"",
    cwd: Path | None = None,
    timeout: float | None = None,
) -> tuple[str, str]:
    try:
        done = subprocess.run(argv, input=input, capture_output=True, cwd=cwd, env=env, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise UserError(f"Slurm did not answer {argv[0]} within {timeout}s. Try again later.") from None
    except OSError as error:
        raise UserError(
            f"{argv[0]} cannot be run ({error.strerror}). Use a login node, or load Slurm's module."
        ) from None
    answer, remarks = (each.decode(errors="replace").strip() for each in (done.stdout, done.stderr))
    if done.returncode:
        raise UserError(f"{argv[0]} failed: {remarks or answer or f'exit code {done.returncode}'}")
    return answer, remarks
