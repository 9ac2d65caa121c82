"""safe-train submit"""

import math
import re
from typing import Annotated

import typer

from launcher.batch.slurm.policy import DEFAULT_REQUEUES, Policy
from launcher.batch.slurm.script import Resources
from launcher.batch.slurm.submission import Submission, check
from launcher.batch.slurm.ticket import output_file
from launcher.cli.run_options import checked, command_of, with_run_options
from launcher.errors import UserError
from launcher.record.paths import new_id
from launcher.run.options import Options
from launcher.run.setup import current_job
from launcher.system.console import tell, warn
from launcher.units import MIB, parse_duration, parse_size

Partition = Annotated[str | None, typer.Option(metavar="NAME", help="Slurm's partition.")]
Time = Annotated[str | None, typer.Option(metavar="LIMIT", help="The time limit: 8h, or Slurm's 8:00:00.")]
Memory = Annotated[str | None, typer.Option("--mem", "--memory", metavar="SIZE", help="Host memory: 32G.")]
Cpus = Annotated[int | None, typer.Option(metavar="N", min=1, help="CPU cores.")]
Extra = Annotated[
    list[str] | None,
    typer.Option("--sbatch", metavar="OPTION", help="One more option for sbatch: --sbatch=--account=lab"),
]
Requeues = Annotated[int, typer.Option(metavar="N", min=0, help="How often the job may be requeued.")]
Resumes = Annotated[
    bool, typer.Option("--resumes", help="The script finds its own checkpoints: requeue at the time limit.")
]

_REFUSED = {
    r"--array|-a": "the tasks of an array would share one run. Use `queue add` and `queue run --slurm`",
    r"--clusters?(=|$)|-M": "the job could not be followed from here. Submit it on that cluster",
    r"--wrap": "the command goes after --",
    r"--wait(=|$)|-W": "submit does not wait. Use `safe-train logs --follow`",
}


@with_run_options
def command(
    context: typer.Context,
    options: Options,
    partition: Partition = None,
    time: Time = None,
    memory: Memory = None,
    cpus: Cpus = None,
    extra: Extra = None,
    requeues: Requeues = DEFAULT_REQUEUES,
    resumes: Resumes = False,
) -> None:
    """Run -- COMMAND as a Slurm job, and print the job's id."""
    resources = read_resources(partition, time, memory, cpus, extra, Policy(requeues, resumes))
    job = check(current_job(command_of(context)), options)
    submission = Submission(job, resources, options.run_id or new_id())
    for warning in submission.warnings:
        warn(warning)
    if options.dry_run:
        print(submission.describe())
        return
    slurm_job, run_id = submission.submit(warn), submission.run_id
    tell(
        f"Submitted Slurm job {slurm_job} as run {run_id}.\n"
        f"Follow it with: safe-train logs --follow {run_id}\nOutput: {output_file(run_id)}"
    )
    print(slurm_job)


def read_resources(
    partition: str | None,
    time: str | None,
    memory: str | None,
    cpus: int | None,
    extra: list[str] | None,
    policy: Policy,
) -> Resources:
    for option in extra or ():
        if not re.match(r"-[A-Za-z]|--[a-z][a-z-]*(=|$)", option):
            raise UserError(
                f"--sbatch: `{option}` is not one option. Write each like --sbatch=--account=lab."
            )
        for pattern, reason in _REFUSED.items():
            if re.match(pattern, option):
                raise UserError(f"--sbatch: `{option}` cannot be used: {reason}.")
    return Resources(
        partition=partition,
        time=None if time is None else checked("--time", time, _time),
        memory=None if memory is None else checked("--mem", memory, _memory),
        cpus=cpus,
        extra=tuple(extra or ()),
        policy=policy,
    )


def _time(text: str) -> str:
    """A bare number is minutes, as it is to Slurm."""
    if re.fullmatch(r"(\d+-)?\d+(:\d+){0,2}|UNLIMITED|INFINITE", text, re.IGNORECASE):
        return text
    return str(max(math.ceil(parse_duration(text) / 60), 1))


def _memory(text: str) -> str:
    if text.isdecimal():
        return text
    if size := parse_size(text).bytes:
        return f"{math.ceil(size / MIB)}M"
    raise ValueError(f"`{text}` is not an amount of memory. Write it like 32G.")
