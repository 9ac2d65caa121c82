"""Weighs what was found in an attempt's output against how the attempt ended."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from launcher.diagnosis import exits, weighing
from launcher.diagnosis.findings import LONG_RUN, Findings, Hit
from launcher.model.failure import Figures, Kind, Signature, Strength

_MOST_EVIDENCE = 4
_SUSPECT_REQUEST = 10  # times the card
_RETRY_HINTS = ("maybe-size", "maybe-workers", "fixed-size")
_GPU_MEMORY = (Kind.GPU_OOM, Kind.GPU_INIT)

_BUSY = "Other programs held much of the GPU's memory. Wait for them, or use another card."
_ALONE = "Nobody else held the GPU, so the job's own processes filled it. Lower the memory fraction."
_NO_RAM = (
    "Linux kills a process outright when RAM runs out. Use fewer loader workers or a smaller batch, "
    "and keep less data in memory."
)
_OOM_KILLS = "The kernel's count of OOM kills rose during the attempt."
_KILLED = "Something killed the job, and it was not the kernel for lack of RAM. Check for a time limit."
_STALLED = (
    "The job was ended without having reported an error. See what it was waiting for at the end of its log."
)
_UNKNOWN = "No known failure is in the output. Read the end of the log."


class Circumstances(NamedTuple):
    """What lies outside the text. None means unknown."""

    exit_code: int | None
    ended_by_launcher: bool = False  # Then the exit code says nothing about the cause.
    oom_killed: bool | None = None  # The kernel's count of OOM kills rose.
    crowded: bool | None = None  # NVML saw other programs take much of the card.


@dataclass(frozen=True)
class Verdict:
    kind: Kind
    evidence: tuple[str, ...]  # The deciding line comes first.
    advice: str
    figures: Figures
    signature: str = ""  # The name of the signature that decided, if one did.
    # maybe-size or maybe-workers: one smaller step is worth a try. fixed-size: none can help.
    outlook: str = ""


def judge(findings: Findings, circumstances: Circumstances) -> Verdict:
    """Names the kind of an attempt's failure. Pure."""
    code = None if circumstances.ended_by_launcher else circumstances.exit_code
    no_figures = Figures(pool=findings.figures.pool)
    if code == 0:
        return Verdict(Kind.NONE, (), "", no_figures)

    killed = exits.death(code) == "SIGKILL"
    if killed and circumstances.oom_killed:
        return Verdict(Kind.HOST_OOM, (exits.describe(code), _OOM_KILLS), _NO_RAM, no_figures)

    failure = _standing_failure(findings, circumstances)
    if failure:
        return _by_signature(weighing.strongest(failure, findings), failure, findings, circumstances)
    if killed:
        kind, advice = (
            (Kind.OTHER, _KILLED) if circumstances.oom_killed is False else (Kind.HOST_OOM, _NO_RAM)
        )
        return Verdict(kind, (exits.describe(code),), advice, no_figures)

    if code == 1 and (caught := weighing.failed_recovery(findings)):
        return _by_signature(caught, [], findings, circumstances)
    exception = _standing_exception(findings, code)
    if exception:
        return Verdict(Kind.OTHER, (exception.line,), exception.signature.advice, no_figures)
    if known := exits.meaning(code):
        return Verdict(known[0], (exits.describe(code),), known[1], no_figures)

    echo = weighing.last_echo(findings)
    if echo and circumstances.oom_killed:
        return Verdict(Kind.HOST_OOM, (_OOM_KILLS, echo.line), _NO_RAM, no_figures)
    if warning := weighing.last_warning(findings, crashed=exits.crashed(code), failed=code is not None):
        return _by_signature(warning, [echo] if echo else [], findings, circumstances)
    if echo and not (echo.aside and circumstances.exit_code is None):
        said = echo.signature
        return Verdict(said.kind, (echo.line,), said.advice, no_figures, outlook=_retry_hint(said, said.kind))

    last_line = (findings.last_line,) if findings.last_line else ()
    if circumstances.ended_by_launcher:
        return Verdict(Kind.OTHER, last_line, _STALLED, no_figures)
    if code is None:
        return Verdict(Kind.NONE, (), "", no_figures)
    evidence = (exits.describe(code), *last_line) if exits.death(code) or not last_line else last_line
    return Verdict(Kind.OTHER, evidence, _UNKNOWN, no_figures)


def _standing_failure(findings: Findings, circumstances: Circumstances) -> list[Hit]:
    """The last known failure, unless the job got past it."""
    failure = weighing.last_failure(findings)
    if not failure:
        return []
    last = failure[-1]
    exception = weighing.own_exception(findings)
    code = circumstances.exit_code
    if circumstances.ended_by_launcher:
        # A worker that swallows its errors goes on printing, and a job that is being ended raises others.
        return [] if exception and code != 0 and weighing.went_on(last, exception) else failure
    if (exception and weighing.unrelated(exception, failure)) or weighing.outlived(failure, findings):
        return []
    if exits.death(code) == "SIGKILL":
        # A missing library kills nobody. A job that hangs after running out of memory is often killed.
        fits = last.signature.kind.retryable or last.strength is Strength.CAUSE
        return failure if fits and weighing.is_recent(last, findings, 1) else []
    uncaught = any(hit.uncaught for hit in failure)
    if uncaught and code == 1:
        return failure
    # Buffered output and other ranks can print progress after the error that a job exits with.
    patient = uncaught or (code is not None and not exits.death(code))
    return failure if weighing.is_recent(last, findings, LONG_RUN if patient else weighing.SHORT_RUN) else []


def _standing_exception(findings: Findings, code: int | None) -> Hit | None:
    """The script's own last exception, unless the job got past it."""
    exception = weighing.own_exception(findings)
    if exception is None:
        return None
    if exits.crashed(code):
        stands = exception.at.ordinary == findings.end.ordinary
    elif code is None:
        stands = weighing.is_recent(
            exception, findings, LONG_RUN if exception.uncaught else weighing.SHORT_RUN
        )
    else:
        stands = (exception.uncaught and code == 1) or weighing.is_recent(exception, findings)
    return exception if stands else None


def _by_signature(hit: Hit, related: list[Hit], findings: Findings, circumstances: Circumstances) -> Verdict:
    signature = hit.signature
    kind, advice = signature.kind, signature.advice
    if signature.tells == "sigkill" and circumstances.oom_killed is False:
        kind, advice = Kind.OTHER, _KILLED
    elif signature.if_alone and circumstances.crowded is False:
        kind, advice = signature.if_alone, _ALONE
    elif kind in _GPU_MEMORY and signature.tells != "maybe-size" and _crowded(hit, findings, circumstances):
        kind, advice = Kind.GPU_BUSY, _BUSY
    # A symptom of the kind that is already named adds nothing.
    telling = [
        h for h in related if h.strength is not Strength.SYMPTOM or h.signature.kind is not signature.kind
    ]
    lines = dict.fromkeys(each.line for each in (hit, *reversed(telling)))
    evidence = tuple(lines)[:_MOST_EVIDENCE]
    figures = _figures(hit, related, findings)
    if kind is Kind.GPU_OOM and not signature.own and not signature.tells:
        advice += _other_cause(figures, circumstances)
    return Verdict(kind, evidence, advice, figures, signature.name, _retry_hint(signature, kind))


def _retry_hint(signature: Signature, kind: Kind) -> str:
    return signature.tells if signature.tells in _RETRY_HINTS and kind is signature.kind else ""


def _other_cause(figures: Figures, circumstances: Circumstances) -> str:
    """What else an OOM may mean, where its text cannot decide."""
    if figures.limit and (figures.requested or 0) > _SUSPECT_REQUEST * figures.limit:
        return " One tensor is many times the whole card, so a wrong shape may be the cause instead."
    if circumstances.crowded is None and not figures.limit:
        return " Other programs on the card can cause this too."
    return ""


def _crowded(hit: Hit, findings: Findings, circumstances: Circumstances) -> bool:
    if circumstances.crowded is not None:
        return circumstances.crowded
    return findings.looks_crowded and not hit.signature.own


def _figures(hit: Hit, related: list[Hit], findings: Findings) -> Figures:
    figures = findings.figures
    if hit.signature.kind not in (Kind.GPU_OOM, Kind.HOST_OOM) or hit.strength is Strength.WARNING:
        figures = Figures(
            pool=figures.pool, in_keras=figures.in_keras if hit.signature.kind.retryable else None
        )
    if figures.in_keras is not None:
        return figures
    shown = [
        h.traceback.in_keras for h in (hit, *related) if h.traceback and h.traceback.in_keras is not None
    ]
    return replace(figures, in_keras=any(shown) if shown else None)
