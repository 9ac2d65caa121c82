"""Weighs what was found in an attempt's output against how the attempt ended."""

from dataclasses import dataclass

from launcher.diagnosis.catalogue import Strength
from launcher.diagnosis.figures import Figures
from launcher.diagnosis.findings import UNEXPLAINED, Findings
from launcher.diagnosis.kinds import Kind


@dataclass(frozen=True)
class Circumstances:
    """What lies outside the text. None means unknown."""

    exit_code: int | None
    ended_by_launcher: bool = False
    oom_killed: bool | None = None
    crowded: bool | None = None


@dataclass(frozen=True)
class Verdict:
    kind: Kind
    evidence: tuple[str, ...]
    advice: str
    figures: Figures


def judge(findings: Findings, circumstances: Circumstances) -> Verdict:
    code = circumstances.exit_code
    if code == 0 and not circumstances.ended_by_launcher:
        return Verdict(Kind.NONE, (), "", findings.figures)
    fatal = [hit for hit in findings.hits if hit.strength.fatal]
    if fatal:
        hit = fatal[-1]
        if hit.signature is not UNEXPLAINED:
            hit = next((h for h in fatal if h.strength is Strength.CAUSE), hit)
        kind = hit.signature.kind
        if circumstances.crowded and kind in (Kind.GPU_OOM, Kind.GPU_INIT):
            kind = Kind.GPU_BUSY
        return Verdict(kind, (hit.line,), hit.signature.advice, findings.figures)
    if code in (-9, 137) and not circumstances.ended_by_launcher and circumstances.oom_killed is not False:
        return Verdict(Kind.HOST_OOM, ("The job was killed by SIGKILL.",), "Use less RAM.", findings.figures)
    return Verdict(Kind.NONE if code is None else Kind.OTHER, (), "", findings.figures)
