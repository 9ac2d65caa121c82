"""Sends a run's notifications."""

from collections.abc import Callable, Sequence

from launcher.ladder.model import Notice
from launcher.record.model import Run

PATIENCE = 30


def announce(
    run: Run,
    notices: Sequence[Notice],
    secrets: Sequence[str],
    warn: Callable[[str], None],
    patience: float = PATIENCE,
) -> None:
    """All go out at once, within `patience` seconds. Each that fails costs one warning."""
    if not notices:
        return
    from concurrent.futures import ThreadPoolExecutor

    from launcher.notify.delivery import deliver
    from launcher.notify.message import compose

    message = compose(run, secrets)
    due = [notice for notice in notices if message and message.event in notice.on]
    if not message or not due:
        return
    with ThreadPoolExecutor(len(due)) as pool:
        problems = list(pool.map(lambda notice: deliver(notice, message, run.id, patience), due))
    for problem in filter(None, problems):
        warn(problem)
