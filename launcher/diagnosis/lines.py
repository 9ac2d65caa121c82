"""Turns a stream of bytes into clean lines of bounded length, however it was cut into chunks."""

import re

# A longer line is read as overlapping windows, so that no message is lost at a cut.
WINDOW = 16384
_STEP = WINDOW - 1024

_ESCAPES = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b\(B"
_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufeff]"
_UNPRINTABLE = f"{_ESCAPES}|{_CONTROLS}"

# What torchrun, Open MPI, Ray, Docker Compose, srun and DeepSpeed put before a worker's line.
_RANK = (
    r"(?:\[(?:rank|default)?\d+\]: ?|\[\d+,\d+\]<std(?:out|err)>:|\(\w[^()]{0,60}pid=\d+[^()]{0,40}\) "
    r"|[\w.-]{1,40}[-_]\d+ +\| | {0,3}\d{1,4}: |[a-z][\w.-]{0,40}\d: )+"
)


class Splitter:
    """Holds one stream's unfinished line."""

    def __init__(self) -> None:
        self.partial = b""

    def complete(self, chunk: bytes) -> bytes:
        """The lines that this chunk completes, joined by newlines. A carriage return ends a line too."""
        block, newline, rest = (self.partial + chunk.replace(b"\r", b"\n")).rpartition(b"\n")
        *full, self.partial = windows(rest)
        return newline.join((block, b"\n".join(full))) if full else block


def windows(line: bytes) -> list[bytes]:
    """The full windows of a line, then the rest. The cuts depend only on where the line starts."""
    if len(line) < WINDOW:
        return [line]
    starts = range(0, len(line) - WINDOW + 1, _STEP)
    return [*(line[start : start + WINDOW] for start in starts), line[starts[-1] + _STEP :]]


def clean(raw: bytes) -> str:
    """Text without colour codes and control characters. Newlines stay."""
    text = raw.decode("utf-8", "replace")
    return text if text.isprintable() else re.sub(_UNPRINTABLE, "", text).expandtabs(4)


def without_rank(line: str) -> str:
    prefix = re.match(_RANK, line)
    return line[prefix.end() :] if prefix else line


def excerpt(line: str, around: int = 0, width: int = 600) -> str:
    """At most `width` characters of a line, including the position `around`."""
    if len(line) <= width:
        return line
    start = 0 if around < width // 2 else min(around - width // 4, len(line) - width)
    shown = line[start : start + width]
    if start:
        shown = "..." + shown[3:]
    return shown if start + width == len(line) else shown[:-3] + "..."
