"""Whether an error of the script's may really be ours, and what to leave out to find that out."""

from collections.abc import Sequence
from dataclasses import replace

from launcher.inside.safe_train_inside.protocol import Applied, Died, Progress, Resumed
from launcher.model.failure import Kind
from launcher.model.run import Attempt
from launcher.model.settings import RESUME
from launcher.remedies.remedy import Review

_OURS = "safe_train_inside"
# These stand between the job and a function written in C, so that function's errors seem to be theirs.
_PASS_THROUGH = (
    *("patching.py", "imports.py", "main_script.py", "constants.py"),
    *("files.py", "process.py", "loaders.py", "parsers.py"),
)
# Keras takes its own frames out of a traceback, which may leave one of ours last.
_FILTER = "traceback_utils.py"
_NOT_OURS = ("KeyboardInterrupt", "SystemExit")


def without_our_part(attempts: Sequence[Attempt]) -> Review | None:
    last = attempts[-1]
    deaths = [each for each in last.events(Died) if each.error not in _NOT_OURS]
    earlier = [death for each in attempts[:-1] if each.kind is Kind.OTHER for death in each.events(Died)]
    if {(each.error, each.message) for each in deaths} & {(each.error, each.message) for each in earlier}:
        return _without_hooks(last, deaths)  # leaving out a remedy has not helped
    return _without_remedies(last, deaths) or _without_hooks(last, deaths) or _without_resuming(last)


def _is_ours(frame: Sequence[str]) -> bool:
    return _OURS in frame[0] and not frame[0].endswith(_PASS_THROUGH)


def _without_remedies(last: Attempt, deaths: Sequence[Died]) -> Review | None:
    """For an error raised beneath our code while a remedy was at work."""
    settings = last.position
    applied = dict.fromkeys(
        each.remedy for each in last.events(Applied) if each.remedy not in settings.dropped
    )
    if not applied or not any(_is_ours(frame) for death in deaths for frame in death.frames):
        return None
    for name in applied:
        settings = settings.without("the job died of an error while it was at work", name)
    return Review(
        f"The error came while {' and '.join(applied)} was at work, so the job goes on without.", settings
    )


def _without_hooks(last: Attempt, deaths: Sequence[Died]) -> Review | None:
    """For an error raised in our code."""
    whole = [each.frames for each in deaths if not any(frame[0].endswith(_FILTER) for frame in each.frames)]
    if not (last.position.hooks and last.watched and any(_is_ours(f) for each in whole for f in each[-1:])):
        return None
    remark = "The error came from safe-train's own code, so the job is run again without hooks."
    return Review(remark, replace(last.position, hooks=False))


def _without_resuming(last: Attempt) -> Review | None:
    """For an error that came between our resume and the first step after it."""
    resumes = last.events(Resumed)
    if not resumes or last.kind is not Kind.OTHER or any(each.trained for each in last.events(Progress)):
        return None
    if last.steps > max(each.step or 0 for each in resumes) or RESUME in last.position.dropped:
        return None
    remark = "The error came as the job was resumed, so it is run again from its start."
    return Review(remark, last.position.without("the job died as it was resumed", RESUME))
