"""What the hooks inside the job are told, besides the settings of its rungs."""

import json
from contextlib import suppress

from launcher.decision.decide import failed_handlers
from launcher.decision.steps import allowed_in_place, paging_is_next
from launcher.inside.safe_train_inside.protocol import JobConfig
from launcher.model.fidelity import EXACT
from launcher.model.settings import RESUME, Settings
from launcher.record.files import write_whole
from launcher.record.recorder import Recorder
from launcher.run.setup import Setup


def with_hooks(
    job_config: JobConfig, setup: Setup, settings: Settings, recorder: Recorder, larger_card: bool
) -> JobConfig:
    """`larger_card` says that a failure of this attempt would be met with one."""
    ladder, paths = setup.ladder, recorder.paths
    resumes = RESUME not in settings.dropped
    if paths and resumes and ladder.resume and ladder.resume.keras:
        job_config = job_config.but(backup=str(paths.keras_backup), backup_every_epoch=True)
    if paths and ladder.hooks and settings.hooks:
        pages = paging_is_next(ladder, settings) and any(card.pages for card in setup.reservation.cards)
        job_config = job_config.but(
            watch=True,
            in_place=allowed_in_place(ladder, settings),
            in_place_fidelity=EXACT if larger_card or pages else ladder.fidelity,
            failed_handlers=failed_handlers(recorder.run.attempts),
        )
        if resumes and ladder.backup and not ladder.resume:
            job_config = job_config.but(backup=str(paths.keras_backup), resume_after=ladder.resume_after)
        if written := recorder.traces.written:
            with suppress(OSError):
                write_whole(paths.earlier, json.dumps({"written": list(written)}))
                job_config = job_config.but(earlier=str(paths.earlier))
    return (
        job_config.but(fidelity=ladder.fidelity, folder=str(setup.job.folder)) if job_config else job_config
    )
