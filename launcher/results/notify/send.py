"""Sends a run's notifications."""

from collections.abc import Callable, Sequence

from launcher.model.ladder import Notice
from launcher.model.run import Run

PATIENCE = 30


def announce(
    run: Run,
    notices: Sequence[Notice],
    secrets: Sequence[str],
    warn: Callable[[str], None],
    patience: float = PATIENCE,
) -> None:
    """All go out at once, within `patience` seconds. Each that fails costs one warning."""
    try:
        problems = _send(run, notices, secrets, patience) if notices else []
    except Exception as error:  # such as a machine with no threads left: the run's own result must stand
        problems = [f"No notification was sent ({type(error).__name__})."]
    for problem in problems:
        warn(problem)


def _send(run: Run, notices: Sequence[Notice], secrets: Sequence[str], patience: float) -> list[str]:
    from concurrent.futures import ThreadPoolExecutor

    from launcher.results.notify.delivery import deliver
    from launcher.results.notify.message import compose

    message = compose(run, secrets)
    if not message:
        return []
    with ThreadPoolExecutor(len(notices)) as pool:
        sendings = [
            pool.submit(deliver, each, message, run.id, patience)
            for each in notices
            if message.event in each.on
        ]
    return [problem for sending in sendings if (problem := sending.result())]
