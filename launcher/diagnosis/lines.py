"""Turns a stream of bytes into clean lines of bounded length, however it was cut into chunks."""

import re
from collections.abc import Sequence

from launcher.record.secrets import scrub

# A longer line is read as overlapping windows, so that no message is lost at a cut.
_WINDOW = 16384
_STEP = _WINDOW - 1024

_ESCAPES = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b\(B"
_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufeff]"
_UNPRINTABLE = f"{_ESCAPES}|{_CONTROLS}"

_TIMESTAMP = r"\d{4}-\d\d-\d\dT[\d:.]+Z "
_RANKS = (
    r"\[(?:rank|default)?\d+\]: ?",  # PyTorch and torchrun
    r"\[\d+,\d+\]<std(?:out|err)>:",  # Open MPI
    r"\(\w[^()]{0,60}pid=\d+[^()]{0,40}\) ",  # Ray
    r"[\w.-]{1,40}[-_]\d+ +\| ",  # Docker Compose
    r" {0,3}\d{1,4}: ",  # srun --label
    r"(?!lib\S+\.so)[a-z\d][a-z\d.-]{0,40}\d: ",  # pdsh, under DeepSpeed
)
_PREFIX = f"(?:{_TIMESTAMP})?((?:{'|'.join(_RANKS)}){{0,3}})"


class Splitter:
    """Holds one stream's unfinished line."""

    def __init__(self) -> None:
        self.partial = b""

    def complete(self, chunk: bytes) -> bytes:
        """The lines that this chunk completes, joined by newlines. A carriage return ends a line too."""
        text = self.partial + chunk.replace(b"\r", b"\n")
        half = _WINDOW // 2
        if any(text.find(b"\n", start, start + half) < 0 for start in range(0, len(text) - half + 1, half)):
            text = b"\n".join(window for line in text.split(b"\n") for window in _windows(line))
        block, _, self.partial = text.rpartition(b"\n")
        return block


def _windows(line: bytes) -> list[bytes]:
    """The full windows of a line, then the rest. The cuts depend only on where the line starts."""
    if len(line) < _WINDOW:
        return [line]
    starts = range(0, len(line) - _WINDOW + 1, _STEP)
    return [*(line[start : start + _WINDOW] for start in starts), line[starts[-1] + _STEP :]]


def clean(raw: bytes) -> str:
    """Text without colour codes and control characters. Newlines stay."""
    text = raw.decode("utf-8", "replace")
    return text if text.isprintable() else re.sub(_UNPRINTABLE, "", text).expandtabs(4)


def split_rank(line: str) -> tuple[str, str]:
    """The label that a launcher put before a worker's line, if any, and the line itself."""
    prefix = re.match(_PREFIX, line)
    assert prefix, "every part of the pattern is optional"
    return prefix[1].strip(), line[prefix.end() :]


def excerpt(line: str, secrets: Sequence[str] = (), around: int = 0, width: int = 600) -> str:
    """At most `width` characters of a line, including the position `around`."""
    if len(line) > width:  # what a cut leaves of a secret could not be recognised later
        line, around = scrub(line, secrets), len(scrub(line[:around], secrets))
    if len(line) <= width:
        return line
    start = 0 if around < width // 2 else min(around - width // 4, len(line) - width)
    shown = line[start : start + width]
    if start:
        shown = "..." + shown[3:]
    return shown if start + width == len(line) else shown[:-3] + "..."
