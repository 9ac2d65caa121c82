"""Sets what the hooks saw of the job against the verdict on its output. It is pure."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from launcher.diagnosis import weighing
from launcher.diagnosis.findings import Findings
from launcher.diagnosis.processes import Processes, died_trainings, swallowed
from launcher.diagnosis.scanner import Scanner
from launcher.diagnosis.verdict import Circumstances, Verdict, judge
from launcher.inside.safe_train_inside.observer.sources import is_project
from launcher.inside.safe_train_inside.protocol import Died, Ended, Progress, Raised, Started, Trained
from launcher.model.failure import Figures, Kind, Strength
from launcher.model.run import Attempt, moment

_MEMORY = (Kind.GPU_OOM, Kind.GPU_INIT, Kind.GPU_BUSY, Kind.HOST_OOM)
_AFTERMATH = 120  # seconds in which a command's failure still follows from an error
_WENT_ON = 2  # lines of progress
_KILLED = 137
_EVALUATES = re.compile(
    r"(^|_)(eval(uate|uation)?|valid(ate|ation)?|predict(ion)?|infer(ence)?|test_\w+)(_|$)"
)
_OWN_EXIT = "The script got past the error that it caught, and then chose to exit with this code."
_VANISHED = "Something killed it, or it crashed. Read the end of its log."


class Case(NamedTuple):
    """An attempt that has ended, with what is needed to judge it."""

    attempt: Attempt
    findings: Findings
    circumstances: Circumstances
    scanner: Callable[[], Scanner]  # makes a new one
    driver: str  # the text of the script that the command runs
    fell_silent: bool  # it worked on without a word, or wrote files


def verdict_on(case: Case) -> Verdict:
    attempt, findings, circumstances = case[:3]
    verdict = judge(findings, circumstances)
    if verdict.kind in _MEMORY and _got_past_it(case):
        return Verdict(Kind.OTHER, (findings.last_line,), _OWN_EXIT, Figures())
    if verdict.kind is Kind.GPU_OOM and verdict.outlook == "fixed-size" and attempt.steps:
        return replace(verdict, outlook="", advice="")  # its weights have been seen to fit
    refused = any(each.step >= attempt.steps for each in attempt.events(Raised))
    if verdict.signature == "cudnn-unusable" and refused:  # cuDNN swallows the refusal of its workspace
        return replace(verdict, kind=Kind.GPU_OOM, advice="")
    if verdict.kind not in (Kind.NONE, Kind.OTHER):
        return verdict
    failed = circumstances._replace(exit_code=1, ended_by_launcher=False)
    shown = judge(findings, failed)
    causes = _hidden(case, failed) if verdict.kind is Kind.NONE else _behind_the_exit(case, failed)
    if own := next(causes, None):
        # The output has more figures, if it shows the same failure.
        return shown if shown.kind is own.kind is not Kind.OTHER else own
    # Where no adapter can report, a traceback as its last words must tell.
    printed = [hit for hit in weighing.last_failure(findings) if hit.traceback and hit.traceback.has_frames]
    told = attempt.steps or attempt.recoveries or attempt.events(Died, Raised)
    is_last = printed and printed[-1].at[1:] == findings.end[1:] and not case.fell_silent
    return shown if verdict.kind is Kind.NONE and is_last and not told and shown.kind in _MEMORY else verdict


def _hidden(case: Case, failed: Circumstances) -> Iterator[Verdict]:
    """The failures of a command that exited with 0."""
    attempt, processes = case.attempt, Processes(case.attempt)
    for death in attempt.events(Died):
        cause = cause_of(death, case.scanner(), failed)
        if processes.is_a_loss(death, cause.kind in _MEMORY, case.driver):
            yield cause
    yield from (cause_of(error, case.scanner(), failed) for error in swallowed(attempt))
    dead = died_trainings(attempt)
    if dead and len(dead) == len(attempt.events(Trained)) and not attempt.events(Died, Raised):
        yield cause_of(dead[-1], case.scanner(), failed)
    if killed := processes.vanished_training(case.driver):
        shown = judge(case.findings, failed._replace(exit_code=_KILLED) if failed.oom_killed else failed)
        evidence = (f"{os.path.basename(killed.program) or 'python'} did not come to its end.",)
        yield shown if shown.kind.retryable else Verdict(Kind.OTHER, evidence, _VANISHED, Figures())


def _behind_the_exit(case: Case, failed: Circumstances) -> Iterator[Verdict]:
    """A lack of memory that the output of a failed command does not show as its cause."""
    attempt = case.attempt
    for error in attempt.events(Died) or swallowed(attempt):
        went_on = any(each.time > error.time for each in attempt.events(Started))
        is_recent = moment(attempt.ended or attempt.started) - error.time < _AFTERMATH and not went_on
        cause = cause_of(error, case.scanner(), failed)
        if cause.kind in _MEMORY and (is_recent or case.circumstances.ended_by_launcher):
            yield cause


def unreported_oom(case: Case) -> str:
    """The line that shows a lack of memory which a job has outlived, and which no adapter has reported."""
    attempt, kinds = case.attempt, set(_MEMORY) - {Kind.GPU_BUSY}
    causes = (cause_of(death, case.scanner(), Circumstances(1)) for death in attempt.events(Died))
    lines = [cause.evidence[0] for cause in causes if cause.kind in kinds]
    lines += [
        hit.line
        for hit in case.findings.hits * (not attempt.recoveries)  # a rescue leaves its failure in the output
        if hit.signature.kind in kinds
        and hit.signature.strength.fatal
        and hit.strength is not Strength.NOTICE
    ]
    return lines[0] if lines and not attempt.events(Raised) else ""


def cause_of(error: Died | Raised | Trained, scanner: Scanner, circumstances: Circumstances) -> Verdict:
    frames = [f'  File "{file}", line {line}, in {name}' for file, line, name in getattr(error, "frames", ())]
    raised = "RuntimeError" if isinstance(error, Raised) else error.error
    lines = [
        "Traceback (most recent call last):",
        *(frames or ['  File "", line 1']),
        f"{raised}: {error.message}",
    ]
    scanner.feed("\n".join(lines).encode(errors="replace"))
    verdict = judge(scanner.finish(), circumstances)
    if isinstance(error, Raised) and verdict.kind is Kind.OTHER:
        return Verdict(Kind.GPU_OOM, verdict.evidence, "", Figures())
    return verdict


def _got_past_it(case: Case) -> bool:
    attempt, findings, circumstances = case[:3]
    alarms = [hit for hit in findings.hits if hit.alarming]
    whole = attempt.watched and not Processes(attempt).running and not attempt.events(Died)
    chosen = not circumstances.ended_by_launcher and 0 < (circumstances.exit_code or 0) < 126
    return bool(whole and chosen and alarms and findings.end.progress - alarms[-1].at.progress >= _WENT_ON)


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
        own = [function for file, _, function in death.frames if is_project(file)]
        for name in [*reversed(own), os.path.splitext(os.path.basename(death.program))[0]]:
            if "train" in name:
                return None
            if _EVALUATES.search(name):
                return "evaluation"
    return None
