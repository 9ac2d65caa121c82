"""Puts on disk what a launch needs, for as long as its attempt runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from launcher.knobs.model import Launch


@contextmanager
def staged(launch: Launch, spare_folder: Path | None) -> Iterator[Launch]:
    """Flags, arguments and variables need nothing on disk."""
    yield launch
