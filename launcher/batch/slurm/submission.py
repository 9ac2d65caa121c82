"""Hands a run to sbatch."""

import os
import shutil
import socket
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePath

from launcher.batch.slurm.script import Resources, ask_for_gpus, batch_script, quote, sbatch_options
from launcher.batch.slurm.ticket import mark_waiting, output_file, save_record, write_ticket
from launcher.discovery.plan import make_plan
from launcher.errors import UserError
from launcher.gpus.visible import VISIBLE
from launcher.ladder.load import load_ladder
from launcher.model.job import Job, Plan
from launcher.model.ladder import Ladder
from launcher.record.document import read_record
from launcher.record.paths import RunPaths, home
from launcher.record.secrets import mask_command
from launcher.run.opening import new_run
from launcher.run.options import Options
from launcher.run.setup import warnings_of
from launcher.system import slurm
from launcher.system.detached import own_command

# What a user or a site sets, as opposed to what describes one allocation.
_SETTINGS = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_TIME_FORMAT")


@dataclass(frozen=True)
class Checked:
    """A job that will start later or elsewhere, so the cards here and now say nothing about it."""

    job: Job
    options: Options
    ladder: Ladder
    plan: Plan

    @property
    def warnings(self) -> list[str]:
        found = warnings_of(self.job, self.ladder, self.plan)
        program = self.job.argv[0]
        sought = str(self.job.folder / program) if os.path.dirname(program) else program
        if not shutil.which(sought, path=self.job.env.get("PATH")):
            found.append(f"`{program}` is not a command here. The job will fail, unless it is one by then.")
        return found


def check(job: Job, options: Options) -> Checked:
    if not job.folder.is_dir():
        raise UserError(f"The job's folder {job.folder} does not exist on {socket.gethostname()}.")
    ladder = options.over(load_ladder(options.ladder, job.folder))
    return Checked(job, options, ladder, make_plan(ladder, job))


def without_allocation(env: Mapping[str, str]) -> dict[str, str]:
    """For a job that outlives the allocation in which it was typed."""
    if "SLURM_JOB_ID" not in env:
        return dict(env)
    stale = {name for name in env if name.startswith(("SLURM_", "SLURMD_")) and name not in _SETTINGS}
    return {name: text for name, text in env.items() if name not in stale and name != VISIBLE}


class Submission:
    """`after` maps each Slurm job that must succeed first to its run."""

    def __init__(
        self,
        checked: Checked,
        resources: Resources,
        run_id: str,
        name: str = "",
        after: Mapping[str, str] = {},
    ) -> None:
        self._after = after
        self._checked, self._resources, self.run_id = checked, resources, run_id
        self._job = job = checked.job
        options = replace(checked.options, run_id=run_id, dry_run=False)
        self._gpus, self._options = ask_for_gpus(options, checked.plan.gpus, resources, job.env)
        script = next((word for word in mask_command(job.argv) if word.endswith((".py", ".sh"))), job.argv[0])
        name = name or PurePath(script).name
        self._sbatch = sbatch_options(resources, self._gpus, name, output_file(run_id), [*after])

    @property
    def warnings(self) -> list[str]:
        plan, warnings = self._checked.plan, self._checked.warnings
        if self._gpus and plan.gpus is None and self._checked.options.gpus is None:
            warnings.append(
                f"Asking for one GPU, though the job can use more ({plan.gpus_reason}). See --gpus."
            )
        return warnings

    def describe(self) -> str:
        """As a shell would be given it, with secrets masked."""
        call = " ".join(map(quote, ["sbatch", *mask_command(self._sbatch)]))
        return f"{call} <<'SCRIPT'\n{self._script(mask_command(self._job.argv))}SCRIPT"

    def submit(self, warn: Callable[[str, str], None]) -> str:
        """Returns Slurm's id for the job."""
        job, folder = self._job, RunPaths.of(self.run_id).folder
        earlier, is_new = read_record(self.run_id), not folder.exists()
        try:
            write_ticket(self.run_id, self._resources.policy, [*self._after.values()])
        except OSError as error:
            raise UserError(
                f"Cannot write to {folder} ({error.strerror}). Set SAFE_TRAIN_HOME to a shared folder."
            ) from None
        # The cards of this machine are not those of the node.
        env = {name: text for name, text in without_allocation(job.env).items() if name != VISIBLE}
        try:
            slurm_job, remarks = slurm.submit(self._sbatch, self._script([*job.argv]), job.folder, env)
        except UserError:
            if is_new:
                shutil.rmtree(folder, ignore_errors=True)
            raise
        if remarks:
            warn(remarks, "sbatch")
        if read_record(self.run_id) == earlier:  # or else the job has started, and writes its own
            run = replace(earlier or new_run(job, self._checked.ladder, self.run_id), slurm_job=slurm_job)
            mark_waiting(run)
            save_record(run, job, self._options.report, warn)
        return slurm_job

    def _script(self, command: list[str]) -> str:
        return batch_script(own_command(), self._options, command, self._job.folder, home())
