"""Whether a run is still going. Its record says `running` for ever if its launcher was killed."""

import shutil
import socket
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

from launcher.model.run import Run, moment
from launcher.record.paths import RunPaths
from launcher.system.slurm import SLURM_ENDS, own_jobs

# A launcher rewrites its record every minute. The rest allows for NFS's caches and for clocks that differ.
_LONGEST_SILENCE = 5 * 60
_START_TIME_ERROR = 2
_SQUEUE_KEEPS = 5


def is_live(run: Run) -> bool:
    """Whether its launcher is at work, or Slurm has yet to start one."""
    return launcher_is_alive(run) or (run.status == "running" and _slurm_will_start(run))


def launcher_is_alive(run: Run) -> bool:
    """A record with a `pid` of 0 has no launcher."""
    if run.status != "running" or not run.pid:
        return False
    if run.host != socket.gethostname():
        return time.time() - last_heard(run) < _LONGEST_SILENCE
    try:
        process = psutil.Process(run.pid)
        # Whoever has the id now was started after the launcher's last word.
        recycled = process.create_time() > last_heard(run) + _START_TIME_ERROR
        return not recycled and process.status() != psutil.STATUS_ZOMBIE
    except (psutil.Error, ValueError, OverflowError):
        return False


def last_heard(run: Run) -> float:
    """When the record was last written. A file server's clock may lag the times within it."""
    times = [moment(run.started), *(moment(each.started) for each in run.attempts)]
    with suppress(OSError):
        times.append(RunPaths.of(run.id).record.stat().st_mtime)
    return max(times)


@dataclass
class _Listing:
    """Slurm's last answer, so that a list of many runs costs one call."""

    asked: float = 0
    answered: float = 0
    jobs: dict[str, tuple[str, int]] | None = None  # id -> state, seconds run; None if there was no answer


_listing = _Listing()


def _slurm_will_start(run: Run) -> bool:
    if not run.slurm_job:
        return False
    if not shutil.which("squeue"):
        return not run.pid
    heard = last_heard(run)
    unlisted = _listing.jobs is not None and run.slurm_job not in _listing.jobs
    just_submitted = unlisted and _listing.asked < heard + _START_TIME_ERROR
    if just_submitted or time.time() - _listing.answered > _SQUEUE_KEEPS:
        _listing.asked, _listing.jobs, _listing.answered = time.time(), own_jobs(), time.time()
    if _listing.jobs is None:
        return True  # a busy controller is no reason to call a job dead
    state, seconds_run = _listing.jobs.get(run.slurm_job, ("COMPLETED", 0))
    if state == "RUNNING" and run.pid:
        # An allocation may outlive its launcher. One that began since the last word has a new one coming.
        return _listing.asked - seconds_run > heard
    return state not in SLURM_ENDS
