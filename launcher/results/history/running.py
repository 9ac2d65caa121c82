"""How far a running job has come: from what its hooks report, or else from what it prints."""

import os
import re
import socket
from contextlib import suppress

from launcher.diagnosis.lines import clean
from launcher.diagnosis.position import Position, leading, printed
from launcher.inside.safe_train_inside.protocol import Resumed
from launcher.model.run import Attempt, Run, moment
from launcher.record.paths import RunPaths
from launcher.record.secrets import scrub, secret_values

_WINDOW = 2**16
_LONGEST_LINE = 2000
_LONGEST_ESTIMATE = 365 * 86400


def progress_of(run: Run) -> Position | None:
    """None unless an attempt is under way."""
    if run.status != "running" or not run.attempts or run.attempts[-1].ended:
        return None
    attempt = run.attempts[-1]
    head, tail, written = _read_log(run.id, attempt.number)
    progress = Position()
    with suppress(TypeError, ValueError):  # events are the job's word
        progress = _reported(attempt)
    if not progress.total_steps and not progress.total_epochs:
        _add_printed(progress, head, tail, moment(attempt.started), written)
    if (pace := attempt.pace) and pace.left is not None:
        progress.ends = pace.measured + pace.left
    if lines := [line for line in tail.splitlines() if line.strip()]:
        progress.last_line = scrub(lines[-1].strip(), _secrets(run))[:_LONGEST_LINE]
    return progress


def _reported(attempt: Attempt) -> Position:
    event = leading(attempt)
    progress = Position(event.phase, step=event.steps or None)
    if event.trained:  # its totals are those of a training that is over
        return progress
    progress.total_steps, progress.total_epochs = event.total_steps, event.total_epochs
    if event.epochs is not None and (event.steps or event.epochs):
        progress.epoch = min(event.epochs + 1, event.total_epochs or event.epochs + 1)
    resumed = next(iter(attempt.events(Resumed)), Resumed())
    if event.began and event.total_steps:
        progress.ends = _end(event.began, event.time, resumed.step or 0, event.steps, event.total_steps)
    elif event.began and event.total_epochs:
        progress.ends = _end(
            event.began, event.time, resumed.epoch or 0, event.epochs or 0, event.total_epochs
        )
    return progress


def _add_printed(progress: Position, head: str, tail: str, started: float, written: float) -> None:
    """Printed steps may begin anew in each epoch, so beside epochs they give no estimate."""
    (epochs, steps), (first_epochs, first_steps) = printed(tail), printed(head)
    if epochs:
        progress.epoch, progress.total_epochs = epochs[-1]
    if steps and (progress.step is None or (steps[-1][1] and not epochs)):
        progress.step, progress.total_steps = steps[-1]
    early, late = (first_epochs, epochs) if epochs or first_epochs else (first_steps, steps)
    if early and late and (total := late[-1][1]) and late[-1][0] > early[0][0] and late == sorted(late):
        progress.ends = _end(started, written, early[0][0] - 1, late[-1][0], total)


def _end(began: float, now: float, first: int, done: int, total: int) -> float | None:
    """At the pace so far."""
    if not first < done <= total or now <= began:
        return None
    left = (now - began) / (done - first) * (total - done)
    return now + left if left < _LONGEST_ESTIMATE else None


def _read_log(run_id: str, attempt: int) -> tuple[str, str, float]:
    """Its start, its end, and when it was last written."""
    with suppress(OSError), RunPaths.of(run_id).log(attempt).open("rb") as file:
        head, status = file.read(_WINDOW), os.fstat(file.fileno())
        file.seek(max(status.st_size - _WINDOW, 0))
        texts = [clean(re.sub(rb"[\r\b]", b"\n", part)) for part in (head, file.read(_WINDOW))]
        return texts[0], texts[1], status.st_mtime
    return "", "", 0


def _secrets(run: Run) -> list[str]:
    """No record holds them, so they are read from the job's own processes."""
    import psutil

    words, env = [], dict(os.environ)
    with suppress(psutil.Error, ValueError, OverflowError):
        if run.host == socket.gethostname():
            for process in psutil.Process(run.pid).children(recursive=True):
                with suppress(psutil.Error):
                    words += process.cmdline()
                    env |= process.environ()
    return secret_values(words, env)
