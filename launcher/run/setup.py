"""Everything that is settled, and may be refused, before anything starts."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from launcher.command.containers import picks_by_number
from launcher.command.program import locate
from launcher.discovery.plan import make_plan
from launcher.errors import UserError
from launcher.gpus.request import make_request
from launcher.gpus.reservation import Reservation, Terms
from launcher.gpus.visible import growth_mistake
from launcher.ladder.load import load_ladder
from launcher.model.job import Job, Plan
from launcher.model.ladder import BATCH_SIZE, Ladder
from launcher.record.secrets import secret_values
from launcher.run.options import Options
from launcher.system.proc import inherited_environment


class Setup(NamedTuple):
    options: Options
    job: Job
    ladder: Ladder
    plan: Plan
    reservation: Reservation

    @property
    def secrets(self) -> list[str]:
        """The values to mask wherever they turn up: the job's, and those that its ladder adds."""
        ladder = self.ladder
        words = [*self.job.argv, *ladder.retry_args, *(word for rung in ladder.rungs for word in rung.args)]
        words += [f"{name}={text}" for rung in ladder.rungs for name, text in rung.env.items()]
        return secret_values(words, self.job.env)

    @property
    def warnings(self) -> list[str]:
        """What to point out while the user is still there."""
        return [*filter(None, [self.reservation.mistake]), *warnings_of(self.job, self.ladder, self.plan)]


def warnings_of(job: Job, ladder: Ladder, plan: Plan) -> list[str]:
    missing = dict(plan.missing)
    if BATCH_SIZE in missing and ladder.hooks and not locate(job).bars_hooks:
        del missing[BATCH_SIZE]  # a failed attempt will probably show it
    return [*filter(None, [growth_mistake(job.env)]), *plan.warnings, *missing.values()]


def current_job(command: Sequence[str]) -> Job:
    try:
        return Job(tuple(command), Path.cwd(), inherited_environment())
    except OSError:
        raise UserError("The current folder no longer exists. Change to one that does.") from None


def set_up(options: Options, command: Sequence[str]) -> Setup:
    job = current_job(command)
    ladder = options.over(load_ladder(options.ladder, job.folder))
    plan = make_plan(ladder, job)
    if plan.batch_per_gpu and not plan.gpus_reason and ladder.fidelity != "any":
        plan = plan._replace(gpus=None, gpus_reason=f"{plan.batch_per_gpu}, and fewer would shrink its batch")
    request = replace(make_request(options.gpus, plan, job.env), by_number=picks_by_number(job.argv))
    terms = Terms(options.wait, options.share, options.require_gpu)
    return Setup(options, job, ladder, plan, Reservation(request, terms, job.env, _label(job)))


def _label(job: Job) -> str:
    """Every user of the machine can read it, so it has none of the arguments."""
    scripts = [word for word in job.argv if word.endswith((".py", ".sh")) and not re.search(r"[=\s]", word)]
    return Path([*scripts, job.argv[0]][0]).name
