"""Picks the line that best explains the end of an attempt, from the text alone."""

from launcher.diagnosis.findings import LONG_RUN, UNEXPLAINED, Findings, Hit
from launcher.diagnosis.progress_lines import is_native_log, sounds_like_consequence
from launcher.model.failure import Kind, Strength

# A progress bar may be redrawn once or twice while a job dies.
SHORT_RUN = 3
# How far an echo is from the process that failed.
_HEARSAY: dict[str | None, int] = {"maybe-workers": 1, "peer": 2}


def last_failure(findings: Findings) -> list[Hit]:
    """The fatal lines that belong to the last failure, in order, with no training between them."""
    fatal = [hit for hit in findings.hits if hit.alarming]
    return [hit for hit in fatal if fatal[-1].at.progress - hit.at.progress < SHORT_RUN]


def own_exception(findings: Findings) -> Hit | None:
    """The last exception that matches no signature and is no mere consequence."""
    return next((hit for hit in findings.hits if hit.signature is UNEXPLAINED and hit.strength.fatal), None)


def went_on(earlier: Hit, later: Hit) -> bool:
    """Whether the job printed anything but an error's own text between the two."""
    return later.at.ordinary > earlier.at.ordinary or later.at.progress > earlier.at.progress


def unrelated(exception: Hit, failure: list[Hit]) -> bool:
    """Whether the job got past this failure and then raised an exception of its own."""
    last = failure[-1]
    if exception.at.hits < last.at.hits:
        return False
    if exception.at.progress - last.at.progress >= SHORT_RUN:
        return True
    if any(hit.signature.own for hit in failure):
        return False
    if went_on(last, exception):
        return True
    if exception.rank and last.rank and exception.rank != last.rank:
        return False
    if sounds_like_consequence(exception.text):
        return False
    return not any(hit.strength is Strength.CAUSE for hit in failure)


def strongest(failure: list[Hit], findings: Findings) -> Hit:
    """The user's own signature, else the first cause, the last fatal line, or what explains the symptoms."""
    own = [hit for hit in failure if hit.signature.own]
    candidates = own or [hit for hit in failure if not _crash_after_failure(hit, failure)]
    if causes := [hit for hit in candidates if hit.strength is Strength.CAUSE]:
        # Other causes crash kernels too.
        return min(causes, key=lambda hit: hit.signature.kind is Kind.GPU_FAULT)
    if fatal := [hit for hit in candidates if hit.strength is Strength.FATAL]:
        return fatal[-1]
    # A notice holds for the whole attempt. An error that the job got past explains nothing.
    clues = [hit for hit in findings.hits if hit in failure or not hit.signature.strength.fatal]
    for clue in sorted(clues, key=lambda hit: hit.signature.kind.retryable):
        symptoms = {hit.signature.name for hit in candidates} - {clue.signature.name}
        explained = symptoms.intersection(clue.signature.explains)
        # A clue about memory must account for every symptom. A missing library need only fit one.
        if explained and (explained == symptoms or not clue.signature.kind.retryable):
            return clue
    return candidates[-1]


def _crash_after_failure(fault: Hit, failure: list[Hit]) -> bool:
    """Kernels often crash on the buffers that a failed allocation left behind."""
    return fault.signature.kind is Kind.GPU_FAULT and any(
        (hit.strength is Strength.FATAL or hit.signature.kind is Kind.GPU_OOM)
        and hit.at.hits < fault.at.hits
        and not went_on(hit, fault)
        for hit in failure
    )


def failed_recovery(findings: Findings) -> Hit | None:
    """An OOM that the script caught, if it did nothing more before it fell over the consequences."""
    exception = own_exception(findings)
    if exception and not sounds_like_consequence(exception.text):
        return None
    caught = [
        hit
        for hit in findings.hits
        if hit.signature.kind is Kind.GPU_OOM
        and hit.signature.strength.fatal
        and hit.strength is not Strength.NOTICE
        and hit.at.ordinary == findings.end.ordinary
        and "Warning: " not in hit.line
    ]
    return caught[-1] if caught else None


def outlived(failure: list[Hit], findings: Findings) -> bool:
    """Whether the job trained on after this failure, and then its framework failed in some other way."""
    return any(
        echo.traceback
        and not echo.signature.tells
        and echo.at.progress - failure[-1].at.progress >= SHORT_RUN
        for echo in _echoes(findings)
    )


def last_warning(findings: Findings, *, crashed: bool, failed: bool) -> Hit | None:
    """A warning that a crash or an echo followed with no training between, or a job's own parting words."""
    echoes = [echo for echo in _echoes(findings) if echo.signature.tells != "interrupt"]
    for hit in reversed(findings.hits):
        if hit.strength is not Strength.WARNING or hit.signature.kind is Kind.NONE:
            continue
        # torchrun names the signal that killed a rank below its own exception.
        after = 0 if hit.signature.tells == "sigkill" else hit.at.hits
        if any(echo.at.hits >= after and echo.at.progress == hit.at.progress for echo in echoes):
            return hit
        if crashed and findings.end.progress == hit.at.progress:
            return hit
        if failed and _is_parting_word(hit, findings):
            return hit
    return None


def _is_parting_word(warning: Hit, findings: Findings) -> bool:
    signature = warning.signature
    if findings.end.ordinary > warning.at.ordinary or findings.end.progress > warning.at.progress:
        return False
    if signature.tells == "driver":
        return is_native_log(findings.last_line) or findings.last_line == warning.line
    # The script logged a real error as a warning. Python's own warnings are never that.
    return signature.own or (signature.strength.fatal and "Warning: " not in warning.line)


def last_echo(findings: Findings) -> Hit | None:
    """Of the errors at the end that name no cause, the one that says most."""
    recent = [hit for hit in findings.hits if hit.strength is Strength.ECHO and is_recent(hit, findings)]
    return min(
        recent,
        key=lambda hit: (hit.aside, _HEARSAY.get(hit.signature.tells, 0), not hit.traceback, -hit.at.hits),
        default=None,
    )


def is_recent(hit: Hit, findings: Findings, run: int = LONG_RUN) -> bool:
    return findings.end.progress - hit.at.progress < run


def _echoes(findings: Findings) -> list[Hit]:
    return [
        hit
        for hit in findings.hits
        if hit.signature.strength is Strength.ECHO and not hit.aside and is_recent(hit, findings)
    ]
