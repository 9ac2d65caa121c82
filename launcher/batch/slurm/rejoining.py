"""Gives a run in the user's own batch script the id that it had before the job was requeued.

Each start leaves an empty file in its run's folder: slurm-1-COMMAND-ENVIRONMENT-RESTART, with digests.
"""

import hashlib
from contextlib import suppress

from launcher.model.job import Job
from launcher.record.document import read_record
from launcher.record.files import make_private
from launcher.record.paths import RunPaths, home, new_id

_IDENTITY = ("SLURM_CLUSTER_NAME", "SLURM_JOB_ID", "SLURM_PROCID", "RANK")
# These differ from one start of a job to the next.
_PASSING = (
    "SLURM",
    "CUDA_VISIBLE",
    "ROCR_VISIBLE",
    "GPU_DEVICE",
    "ZE_AFFINITY",
    "HOSTNAME",
    "TMPDIR",
    "MASTER_",
)


def run_id_for(job: Job, restarts: int) -> str:
    command = _digest(job.argv, str(job.folder), [job.env.get(name) for name in _IDENTITY])
    environment = _digest(sorted(each for each in job.env.items() if not each[0].startswith(_PASSING)))
    mark = f"slurm-1-{command}-{environment}-{restarts}"
    for run_id in _earlier_runs(command, environment, restarts) if restarts else ():
        record = read_record(run_id)
        if record and record.status in ("running", "interrupted") and _leave(mark, run_id):
            return run_id
    run_id = new_id()
    _leave(mark, run_id)
    return run_id


def _earlier_runs(command: str, environment: str, restarts: int) -> list[str]:
    """Where a script runs one command many times, as over seeds, only the environment tells them apart."""
    runs, alike, taken = set(), set(), set()
    with suppress(OSError, ValueError):
        for mark in home().glob(f"runs/*/slurm-1-{command}-*-*"):
            *_, its_environment, its_restarts = mark.name.split("-")
            runs.add(mark.parent.name)
            if its_environment == environment:
                alike.add(mark.parent.name)
            if int(its_restarts) >= restarts:
                taken.add(mark.parent.name)
    return sorted((runs if len(runs) == 1 else alike) - taken)


def _leave(mark: str, run_id: str) -> bool:
    """False if another launcher was quicker."""
    folder = RunPaths.of(run_id).folder
    with suppress(OSError):
        make_private(folder)
        (folder / mark).touch(0o600, exist_ok=False)
        return True
    return False


def _digest(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]
