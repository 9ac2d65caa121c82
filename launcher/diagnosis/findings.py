"""What a scan found in an attempt's output."""

from dataclasses import dataclass

from launcher.diagnosis.catalogue import Signature, Strength
from launcher.diagnosis.figures import Figures
from launcher.diagnosis.kinds import Kind

# Stands in for the signature of an exception that matches none.
UNEXPLAINED = Signature(
    "exception", Kind.OTHER, Strength.FATAL, "Fix this error: another attempt would meet it again."
)


@dataclass(frozen=True)
class Moment:
    """Counts of lines up to some point. They run only while an error is recent, so compare near ones."""

    hits: int = 0
    ordinary: int = 0
    progress: int = 0


@dataclass(frozen=True)
class Hit:
    line: str
    signature: Signature
    strength: Strength  # The signature's, or less if the line calls itself a warning.
    at: Moment = Moment()
    raised: bool = False
    chained: bool = False


@dataclass(frozen=True)
class Findings:
    hits: tuple[Hit, ...] = ()  # The latest of each signature, in order.
    end: Moment = Moment()
    last_line: str = ""
    figures: Figures = Figures()
