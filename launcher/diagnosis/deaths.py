"""Sets what the hooks saw of the job's processes against the verdict on its output. It is pure."""

import os
import re
from collections.abc import Callable, Sequence
from datetime import datetime

from launcher.diagnosis.findings import Findings
from launcher.diagnosis.scanner import Scanner
from launcher.diagnosis.verdict import Circumstances, Verdict, judge
from launcher.inside.safe_train_inside.protocol import Died, Ended, Progress, Started
from launcher.model.failure import Figures, Kind, Signature
from launcher.model.run import Attempt

_MEMORY = (Kind.GPU_OOM, Kind.GPU_INIT, Kind.GPU_BUSY, Kind.HOST_OOM)
_AFTERMATH = 120  # seconds in which a command's failure still follows from a death
_WENT_ON = 2  # lines of progress
_KILLED = 137
_EVALUATES = re.compile(
    r"(^|_)(eval(uate|uation)?|valid(ate|ation)?|predict(ion)?|infer(ence)?|test_\w+)(_|$)"
)
_OWN_EXIT = "The script got past the error that it caught, and then chose to exit with this code."


def amend(
    verdict: Verdict,
    findings: Findings,
    circumstances: Circumstances,
    attempt: Attempt,
    signatures: Callable[[], Sequence[Signature]],
) -> Verdict:
    hidden = circumstances.exit_code == 0 and not circumstances.ended_by_launcher
    if verdict.kind in _MEMORY:
        if _got_past_it(findings, circumstances, attempt):
            return Verdict(Kind.OTHER, (findings.last_line,), _OWN_EXIT, Figures())
        return verdict
    if verdict.kind not in (Kind.NONE, Kind.OTHER):
        return verdict
    failed = circumstances._replace(exit_code=1, ended_by_launcher=False)
    for death in attempt.events(Died):
        own = cause_of(death, signatures(), failed)
        if own.kind in _MEMORY and (
            hidden or circumstances.ended_by_launcher or _led_to_exit(death, attempt)
        ):
            # The output has more figures, if it shows the same failure.
            shown = judge(findings, failed)
            return shown if shown.kind is own.kind else own
    if hidden and _running(attempt) & {each.process for each in attempt.events(Progress)}:
        shown = judge(findings, failed._replace(exit_code=_KILLED) if circumstances.oom_killed else failed)
        return shown if shown.kind in _MEMORY else verdict
    return verdict


def cause_of(death: Died, signatures: Sequence[Signature], circumstances: Circumstances) -> Verdict:
    frames = [f'  File "{file}", line {line}, in {function}' for file, line, function in death.frames]
    lines = ["Traceback (most recent call last):", *frames, f"{death.error}: {death.message}"]
    scanner = Scanner(signatures)
    scanner.feed("\n".join(lines).encode(errors="replace"))
    return judge(scanner.finish(), circumstances)


def _running(attempt: Attempt) -> set[int]:
    """The processes that have not been seen to end."""
    return {each.process for each in attempt.events(Started)} - {
        e.process for e in attempt.events(Ended, Died)
    }


def is_unhurt(attempt: Attempt) -> bool:
    """Whether one training still runs, so that an error in the output was caught or is an old one."""
    alone = not any(each.rank is not None for each in attempt.events(Started, Progress))
    running = _running(attempt)
    died = max((each.time for each in attempt.events(Died)), default=0)
    return alone and any(each.process in running and each.time > died for each in attempt.events(Started))


def _got_past_it(findings: Findings, circumstances: Circumstances, attempt: Attempt) -> bool:
    alarms = [hit for hit in findings.hits if hit.alarming]
    whole = attempt.watched and not _running(attempt) and not attempt.events(Died)
    chosen = not circumstances.ended_by_launcher and 0 < (circumstances.exit_code or 0) < 126
    return bool(whole and chosen and alarms and findings.end.progress - alarms[-1].at.progress >= _WENT_ON)


def _led_to_exit(death: Died, attempt: Attempt) -> bool:
    ended = datetime.fromisoformat(attempt.ended or attempt.started).timestamp()
    went_on = any(each.time > death.time for each in attempt.events(Started))
    return not went_on and ended - death.time < _AFTERMATH


def phase_of(attempt: Attempt) -> str | None:
    """Where a failed attempt stood, by its framework's word or else by the names in its traceback."""
    deaths = attempt.events(Died)[:1]
    ended = {each.process for each in attempt.events(Ended)}
    progress = attempt.events(Progress)
    stood = [each for each in progress if deaths and each.process == deaths[0].process]
    stood = stood or [each for each in progress if each.process not in ended] or progress * (not deaths)
    if stood and (stood[-1].trained or stood[-1].phase):
        return "evaluation" if stood[-1].trained and stood[-1].phase != "setup" else stood[-1].phase
    for death in deaths:
        own = [function for file, _, function in death.frames if "-packages" not in file]
        for name in [*reversed(own), os.path.splitext(os.path.basename(death.program))[0]]:
            if "train" in name:
                return None
            if _EVALUATES.search(name):
                return "evaluation"
    return None
