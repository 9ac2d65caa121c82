"""Picks the line that best explains the end of an attempt, from the text alone."""

from launcher.diagnosis.catalogue import Strength
from launcher.diagnosis.findings import LONG_RUN, UNEXPLAINED, Findings, Hit
from launcher.diagnosis.kinds import Kind

# A progress bar may be redrawn once or twice while a job dies.
SHORT_RUN = 3


def last_failure(findings: Findings) -> list[Hit]:
    """The fatal lines that belong to the last failure, in order, with no training between them."""
    fatal = [hit for hit in findings.hits if hit.alarming]
    return [hit for hit in fatal if fatal[-1].at.progress - hit.at.progress < SHORT_RUN]


def own_exception(findings: Findings) -> Hit | None:
    """The last exception that matches no signature and is no mere consequence."""
    return next((hit for hit in findings.hits if hit.signature is UNEXPLAINED and hit.strength.fatal), None)


def unrelated(exception: Hit, failure: list[Hit]) -> bool:
    """Whether the job got past this failure and then raised an exception of its own."""
    last = failure[-1]
    if exception.at.hits < last.at.hits:
        return False
    if exception.at.progress - last.at.progress >= SHORT_RUN:
        return True
    if any(hit.signature.own for hit in failure):
        return False
    if exception.at.ordinary > last.at.ordinary:
        return True
    if exception.rank and last.rank and exception.rank != last.rank:
        return False
    return not any(hit.strength is Strength.CAUSE for hit in failure)


def strongest(failure: list[Hit], findings: Findings) -> Hit:
    """The user's own signature, else the first cause, the last fatal line, or what explains the symptoms."""
    candidates = [hit for hit in failure if hit.signature.own] or failure
    for hit in sorted(candidates, key=lambda hit: hit.signature.kind is Kind.GPU_FAULT):
        if hit.strength is Strength.CAUSE and not _crash_after_failure(hit, candidates):
            return hit
    if fatal := [hit for hit in candidates if hit.strength is Strength.FATAL]:
        return fatal[-1]
    symptoms = {hit.signature.name for hit in candidates}
    for clue in sorted(findings.hits, key=lambda hit: hit.signature.kind.retryable):
        # A warning about memory must account for every symptom. A missing library need only fit one.
        explained = symptoms.intersection(clue.signature.explains)
        if explained == symptoms or (explained and not clue.signature.kind.retryable):
            return clue
    return candidates[-1]


def _crash_after_failure(fault: Hit, failure: list[Hit]) -> bool:
    """Kernels often crash on the buffers that a failed allocation left behind."""
    return fault.signature.kind is Kind.GPU_FAULT and any(
        hit.strength is Strength.FATAL
        and hit.at.hits < fault.at.hits
        and hit.at.ordinary == fault.at.ordinary
        for hit in failure
    )


def last_warning(findings: Findings, *, crashed: bool, failed: bool) -> Hit | None:
    """A warning that a crash or an echo followed with no training between, or a job's own parting words."""
    for hit in reversed(findings.hits):
        if hit.strength is not Strength.WARNING or hit.signature.kind is Kind.NONE:
            continue
        echoes = [echo for echo in findings.hits if _is_echo(echo) and echo.at.hits > hit.at.hits]
        if any(echo.at.progress == hit.at.progress for echo in echoes):
            return hit
        if crashed and findings.end.progress == hit.at.progress:
            return hit
        parting = (
            hit.signature.strength.fatal or hit.signature.own
        ) and findings.end.ordinary == hit.at.ordinary
        if failed and parting and "Warning: " not in hit.line:
            return hit
    return None


def last_echo(findings: Findings) -> Hit | None:
    """Of the echoes at the end of the output, the first exception, which is nearest to the cause."""
    recent = [hit for hit in findings.hits if hit.strength is Strength.ECHO and is_recent(hit, findings)]
    return min(recent, key=lambda hit: (hit.signature is UNEXPLAINED, not hit.traceback), default=None)


def is_recent(hit: Hit, findings: Findings, run: int = LONG_RUN) -> bool:
    return findings.end.progress - hit.at.progress < run


def _is_echo(hit: Hit) -> bool:
    return hit.signature.strength is Strength.ECHO and hit.signature.name != "interrupted"
