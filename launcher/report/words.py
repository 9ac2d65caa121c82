"""The words that the terminal, the page and notifications have in common."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from launcher.history.summary import Outcome, Summary
from launcher.output.console import printable
from launcher.units import format_duration

# In the order of a report: what needs the reader comes first.
LABELS: dict[Outcome, str] = {
    "failed": "Failed",
    "interrupted": "Interrupted",
    "changed": "Finished, changed",
    "rescued": "Rescued",
    "finished": "Finished",
    "running": "Running",
    "waiting": "Waiting",
}
_PYTHON = re.compile(r"python[\d.]*(\.exe)?", re.IGNORECASE)
# Marks that reorder or break a line, and the halves that stand for bytes which were not UTF-8.
_UNSHOWABLE = re.compile("[\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    return _UNSHOWABLE.sub(lambda match: ascii(match[0])[1:-1], printable(text))


def one_line(text: str, longest: int) -> str:
    """Leaves out the middle, since similar commands differ at their end."""
    text = visible(text).replace("\n", "\\n").replace("\t", " ")
    half = (longest - 3) // 2
    return text if len(text) <= longest else f"{text[: longest - 3 - half]}...{text[-half:]}"


def short_command(command: Sequence[str]) -> str:
    """Without the interpreter, which tells no run from another."""
    program = re.split(r"[/\\]", command[0])[-1] if command else ""
    if _PYTHON.fullmatch(program) and command[1:] and not command[1].startswith("-"):
        return command_text(command[1:])
    return command_text([program, *command[1:]])


def command_text(command: Sequence[str]) -> str:
    return shlex.join(command)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def settings_text(settings: Mapping[str, Any]) -> str:
    parts = [f"{name} {value}" for name, value in settings.items() if name not in ("env", "args")]
    parts += [f"{name}={text}" for name, text in settings.get("env", {}).items()]
    parts += [" ".join(settings["args"])] if settings.get("args") else []
    return ", ".join(parts)


def cost(brief: Summary) -> str:
    if not brief.causes:
        return ""
    return f"{format_duration(brief.seconds_lost)} lost in {count(len(brief.causes), 'failed attempt')}"
