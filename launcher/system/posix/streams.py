"""Our own standard streams."""

import os
from contextlib import suppress


def is_terminal(descriptor: int) -> bool:
    return os.isatty(descriptor)


def prepare_terminal() -> None:
    """A terminal is ready as it is."""


def same_destination(first: int, second: int) -> bool:
    with suppress(OSError):
        return bool(os.fstat(first).st_ino) and os.path.sameopenfile(first, second)
    return False


def is_broken_pipe(error: BaseException) -> bool:
    return isinstance(error, BrokenPipeError)
