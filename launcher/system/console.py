"""The launcher's voice. It speaks on stderr only."""

import os
import re
import sys
from contextlib import suppress
from typing import Literal

from launcher.system import same_destination
from launcher.system.outlet import Outlet

Tone = Literal["plain", "good", "warning", "bad"]
_COLOURS = {"plain": "36", "good": "32", "warning": "33", "bad": "31"}
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Text from a job or a file must not steer the terminal."""
    return _CONTROLS.sub(lambda match: repr(match[0])[1:-1], text)


def format_message(text: str, tone: Tone, terminal: bool) -> str:
    label = "safe-train:" + {"warning": " warning:"}.get(tone, "")
    if terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
        label = f"\x1b[1;{_COLOURS[tone]}m{label}\x1b[0m"
    return f"{label} " + printable(text).replace("\n", "\n    ") + "\n"


def tell(text: str, tone: Tone = "plain") -> None:
    """Says something while no job is running."""
    with suppress(OSError):
        print(format_message(text, tone, sys.stderr.isatty()), end="", file=sys.stderr, flush=True)


def warn(text: str, _topic: str = "") -> None:
    """Warns while no job is running. It takes what `Console.warn` takes."""
    tell(text, "warning")


class Console:
    """Says things beside a running job, without ever blocking."""

    def __init__(self) -> None:
        self._warned: set[str] = set()
        self.warnings: list[str] = []
        self.stderr = Outlet(2, self._output_trouble)
        # One outlet for one destination keeps the two streams in the order they were written.
        self.stdout = self.stderr if same_destination(1, 2) else Outlet(1, self._output_trouble)

    def say(self, text: str, tone: Tone = "plain") -> None:
        message = "\n" * self.stderr.mid_line + format_message(text, tone, self.stderr.is_terminal)
        self.stderr.put(message.encode(getattr(sys.stderr, "encoding", "utf-8"), "backslashreplace"))

    def warn(self, text: str, topic: str | None = None) -> None:
        """Once for each topic."""
        if (topic or text) not in self._warned:
            self._warned.add(topic or text)
            self.warnings.append(text)
            self.say(text, "warning")

    def flush(self, seconds: float) -> bool:
        """Whether there is nothing more to wait for."""
        return self.stdout.flush(seconds) and self.stderr.flush(seconds)

    def _output_trouble(self, text: str) -> None:
        self.warn(text, "output")
