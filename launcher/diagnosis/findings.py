"""What a scan found in an attempt's output."""

from typing import NamedTuple

from launcher.diagnosis.tracebacks import Traceback
from launcher.model.failure import Figures, Kind, Signature, Strength

# This many lines of progress after an error leave no doubt that the job went on.
LONG_RUN = 20

# Stands in for the signature of an exception that matches none.
UNEXPLAINED = Signature(
    "exception", Kind.OTHER, Strength.FATAL, "Fix this error: another attempt would meet it again."
)


class Moment(NamedTuple):
    """Lines counted up to some point. Counting pauses once an error lies a `LONG_RUN` back."""

    hits: int = 0
    ordinary: int = 0
    progress: int = 0


class Hit(NamedTuple):
    line: str
    signature: Signature
    strength: Strength  # The signature's, or less if the line only warns.
    at: Moment = Moment()
    rank: str = ""
    traceback: Traceback | None = None  # Set if the line names an exception.

    @property
    def aside(self) -> bool:
        return bool(self.traceback and self.traceback.aside)

    @property
    def uncaught(self) -> bool:
        """Whether it looks like the exception that ended a program."""
        return bool(self.traceback and self.traceback.from_top)

    @property
    def text(self) -> str:
        """The line without its rank label."""
        return self.line.removeprefix(self.rank).lstrip()

    @property
    def alarming(self) -> bool:
        """Whether a known signature says that the work has failed."""
        return (
            self.strength.fatal and self.signature is not UNEXPLAINED and self.signature.kind is not Kind.NONE
        )


class Findings(NamedTuple):
    hits: tuple[Hit, ...]  # The latest of each signature, in order.
    end: Moment
    last_line: str
    figures: Figures  # Of the latest memory failure.
    looks_crowded: bool
