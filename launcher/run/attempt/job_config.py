"""What the hooks inside the job are told, besides the settings of its rungs."""

import json
from contextlib import suppress

from launcher.decision.steps import allowed_in_place
from launcher.inside.safe_train_inside.protocol import JobConfig, Raised
from launcher.model.settings import RESUME, Settings
from launcher.record.files import write_whole
from launcher.record.recorder import Recorder
from launcher.remedies.table import remedy
from launcher.run.setup import Setup


def with_hooks(
    job_config: JobConfig, setup: Setup, settings: Settings, recorder: Recorder, way_up: bool
) -> JobConfig:
    """With `way_up`, a larger card comes before any remedy that may not be exact."""
    ladder, paths = setup.ladder, recorder.paths
    resumes = RESUME not in settings.dropped
    if paths and resumes and ladder.resume and ladder.resume.keras:
        job_config = job_config.but(backup=str(paths.keras_backup), backup_every_epoch=True)
    if paths and ladder.hooks and settings.hooks:
        allowed = allowed_in_place(ladder, settings)
        in_place = [each for each in allowed if not (way_up and remedy(each[0]).may_fall_short)]
        job_config = job_config.but(watch=True, in_place=in_place)
        failed = [
            error.handler
            for each in recorder.run.attempts
            for error in each.events(Raised)
            if error.handler and error.step >= each.steps
        ]
        job_config = job_config.but(failed_handlers=failed)
        if resumes and ladder.backup and not ladder.resume:
            job_config = job_config.but(backup=str(paths.keras_backup))
        if written := recorder.traces.written:
            with suppress(OSError):
                write_whole(paths.earlier, json.dumps({"written": list(written)}))
                job_config = job_config.but(earlier=str(paths.earlier))
    return (
        job_config.but(fidelity=ladder.fidelity, folder=str(setup.job.folder)) if job_config else job_config
    )
