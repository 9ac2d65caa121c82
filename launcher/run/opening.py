"""Opens a run's record: a new one, or that of an unfinished run to go on with."""

import os
import socket
from contextlib import suppress
from dataclasses import replace

from launcher import __version__
from launcher.model.failure import Kind
from launcher.model.run import Run, now
from launcher.record.document import from_json
from launcher.record.paths import RunPaths, new_id
from launcher.record.secrets import mask_command
from launcher.run.setup import Setup


def open_run(setup: Setup, warnings: list[str]) -> Run:
    job, run_id = setup.job, setup.options.run_id
    run = Run(
        id=run_id or new_id(),
        command=mask_command(job.argv),
        folder=str(job.folder),
        ladder=setup.ladder.source,
        host=socket.gethostname(),
        pid=os.getpid(),
        version=__version__,
        warnings=warnings,
        slurm_job=job.env.get("SLURM_JOB_ID"),
    )
    if run_id:
        with suppress(OSError, ValueError):
            _continue(run, from_json(RunPaths.of(run_id).record.read_bytes()), len(setup.ladder.rungs))
    return run


def _continue(run: Run, earlier: Run, rungs: int) -> None:
    if not earlier.attempts:
        return
    run.started, run.attempts, run.protected = earlier.started, earlier.attempts, earlier.protected
    last = run.attempts[-1]
    # The ladder may have been shortened in the meantime.
    last.position = replace(last.position, rungs=tuple(n for n in last.position.rungs if n <= rungs))
    if last.kind is None:  # its launcher was killed
        last.kind, last.ended_by, last.ended = Kind.NONE, "signal", last.ended or now()
