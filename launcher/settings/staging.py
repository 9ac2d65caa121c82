"""Puts on disk what a launch needs, for as long as its attempt runs."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from launcher.model.job import Launch


class Stage(NamedTuple):
    keep: Path | None  # a folder to make, for the configs that must outlast the attempt
    read: Collection[str] | None  # the real paths that the job's Python is known to read
    remark: Callable[[str], None]


@contextmanager
def staged(launch: Launch, stage: Stage) -> Iterator[Launch]:
    """Gives the launch that reads edited copies of its config files, and removes them afterwards.

    Raises UserError if one cannot be made.
    """
    with ExitStack() as cleanup:
        if launch.edits:
            from launcher.settings.configs.delivery import deliver

            launch = deliver(launch, *stage, cleanup)
        yield launch
