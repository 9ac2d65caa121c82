"""The answers that take no work on POSIX, where Windows needs some."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

is_terminal, replace_file = os.isatty, os.replace


def state_folder() -> Path:
    home = Path(os.path.expanduser("~"))
    if sys.platform == "darwin":
        return home / "Library" / "Application Support" / "safe-train"
    return Path(os.environ.get("XDG_STATE_HOME") or home / ".local" / "state") / "safe-train"


def command_line(argv: Sequence[str], env: Mapping[str, str]) -> Sequence[str]:
    """What to give Popen, which here finds a program as a shell would."""
    return argv


def prepare_terminal() -> None:
    """A terminal is ready as it is."""


def same_destination(first: int, second: int) -> bool:
    with suppress(OSError):
        return bool(os.fstat(first).st_ino) and os.path.sameopenfile(first, second)
    return False


def is_broken_pipe(error: BaseException) -> bool:
    return isinstance(error, BrokenPipeError)
