"""Puts on disk what a launch needs, for as long as its attempt runs."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from launcher.model.job import Launch


@contextmanager
def staged(launch: Launch, spare_folder: Path | None) -> Iterator[Launch]:
    """Gives the launch that reads edited copies of its config files, and removes them afterwards.

    A copy that cannot lie beside its original goes in `spare_folder`.
    Raises UserError if one cannot be made.
    """
    with ExitStack() as cleanup:
        if launch.edits:
            from launcher.settings.configs.delivery import deliver

            launch = deliver(launch, spare_folder, cleanup)
        yield launch
