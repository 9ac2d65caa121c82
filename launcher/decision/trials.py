"""The trainings of a command that runs several, one process after another."""

import os
import shlex

from launcher.inside.safe_train_inside.protocol import Died, Ended, Progress, Started
from launcher.model.run import Attempt
from launcher.record.secrets import mask_command

_MOST_NAMED = 8


def finished_trials(attempt: Attempt) -> int:
    """How many finished trainings a retry would do again. An evaluation may have its one training redone."""
    deaths = attempt.events(Died)
    if not deaths:
        return 0
    progress = attempt.events(Progress)
    if any(each.process == deaths[0].process for each in progress):
        trials = {each.process for each in progress if each.steps and not each.rank}
    else:  # with no framework to ask, another run of the same script counts
        trials = {each.process for each in attempt.events(Started) if each.program == deaths[0].program != ""}
    ended = {
        each.process for each in attempt.events(Ended) if each.rank is None or each.time < deaths[0].time
    }
    count = len((trials & ended) - {each.parent for each in deaths})
    return 0 if count == 1 and attempt.phase == "evaluation" else count


def name_the_dead(attempt: Attempt) -> list[str]:
    """Where the command's own exit code or its other trainings would hide them."""
    deaths = attempt.events(Died)
    parents = {each.parent for each in deaths}
    lines = [
        f"`{shlex.join(mask_command([os.path.basename(each.program) or 'python', *each.arguments]))}` "
        f"died of {each.error}."
        for each in deaths
        if each.process not in parents
    ]
    if attempt.exit_code and not finished_trials(attempt):
        return []
    more = len(lines) - _MOST_NAMED
    return lines[:_MOST_NAMED] + [f"{more} more died."] * (more > 0)
