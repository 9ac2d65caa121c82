"""Opens a run's record: a new one, or that of an unfinished run to go on with."""

import os
import socket
from dataclasses import replace

from launcher import __version__
from launcher.model.failure import Kind
from launcher.model.job import Job
from launcher.model.ladder import Ladder
from launcher.model.run import Run, now
from launcher.record.document import read_record
from launcher.record.paths import new_id
from launcher.record.secrets import mask_command
from launcher.run.setup import Setup


def new_run(job: Job, ladder: Ladder, run_id: str) -> Run:
    return Run(
        id=run_id,
        command=mask_command(job.argv),
        folder=str(job.folder),
        ladder=ladder.source,
        host=socket.gethostname(),
        pid=os.getpid(),
        version=__version__,
        slurm_job=job.env.get("SLURM_JOB_ID"),
    )


def open_run(setup: Setup, warnings: list[str]) -> Run:
    run_id, earlier = setup.options.run_id or new_id(), read_record(setup.options.run_id)
    run = replace(new_run(setup.job, setup.ladder, run_id), warnings=warnings)
    if earlier and earlier.attempts:
        _continue(run, earlier, len(setup.ladder.rungs))
    return run


def _continue(run: Run, earlier: Run, rungs: int) -> None:
    run.started, run.attempts, run.protected = earlier.started, earlier.attempts, earlier.protected
    last = run.attempts[-1]
    # The ladder may have been shortened in the meantime.
    last.position = replace(last.position, rungs=tuple(n for n in last.position.rungs if n <= rungs))
    if last.kind is None:  # its launcher was killed
        last.kind, last.ended_by, last.ended = Kind.NONE, "signal", last.ended or now()
