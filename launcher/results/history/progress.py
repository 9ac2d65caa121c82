"""How far a running job has come: from what its hooks report, or else from what it prints."""

import os
import re
import socket
from contextlib import suppress
from dataclasses import dataclass

from launcher.inside.safe_train_inside import protocol
from launcher.model.run import Attempt, Run
from launcher.record.paths import RunPaths
from launcher.record.secrets import scrub, secret_values
from launcher.results.history.summary import moment

_WINDOW = 2**16
_LONGEST_LINE = 2000
_LONGEST_ESTIMATE = 365 * 86400
_COUNT = r"\b{}\b[ :=#\[]{{0,4}}([0-9]{{1,12}})(?![0-9]|\.[0-9%])(?: ?(?:/|of) ?([0-9]{{1,12}}))?"
_EPOCH = re.compile(_COUNT.format("epoch"), re.IGNORECASE)
_STEP = re.compile(_COUNT.format("(?:step|iter|iteration)"), re.IGNORECASE)
_STYLE_OR_MOVE = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")


@dataclass
class Progress:
    """None where it is not known."""

    phase: str | None = None
    epoch: int | None = None  # the one under way
    total_epochs: int | None = None
    step: int | None = None
    total_steps: int | None = None
    ends: float | None = None  # an estimate, in seconds since 1970
    last_line: str = ""


def progress_of(run: Run) -> Progress | None:
    """None unless an attempt is under way."""
    if run.status != "running" or not run.attempts or run.attempts[-1].ended:
        return None
    attempt = run.attempts[-1]
    head, tail, written = _read_log(run.id, attempt.number)
    progress = Progress()
    with suppress(TypeError, ValueError):  # events are the job's word
        progress = _reported(attempt)
    if not progress.total_steps and not progress.total_epochs:
        _add_printed(progress, head, tail, moment(attempt.started), written)
    if lines := [line for line in re.split(r"[\r\n\b]", tail) if line.strip()]:
        progress.last_line = scrub(lines[-1].strip(), _secrets(run))[:_LONGEST_LINE]
    return progress


def _reported(attempt: Attempt) -> Progress:
    event = max(attempt.events(protocol.Progress), key=lambda n: (not n.trained, n.steps), default=None)
    if event is None:
        return Progress()
    progress = Progress(event.phase, step=event.steps or None)
    if event.trained:  # its totals are those of a training that is over
        return progress
    progress.total_steps, progress.total_epochs = event.total_steps, event.total_epochs
    if event.epochs is not None and (event.steps or event.epochs):
        progress.epoch = min(event.epochs + 1, event.total_epochs or event.epochs + 1)
    resumed = next(iter(attempt.events(protocol.Resumed)), protocol.Resumed())
    if event.began and event.total_steps:
        progress.ends = _end(event.began, event.time, resumed.step or 0, event.steps, event.total_steps)
    elif event.began and event.total_epochs:
        progress.ends = _end(
            event.began, event.time, resumed.epoch or 0, event.epochs or 0, event.total_epochs
        )
    return progress


def _add_printed(progress: Progress, head: str, tail: str, started: float, written: float) -> None:
    """Printed steps may begin anew in each epoch, so beside epochs they give no estimate."""
    epochs, steps = _counts(_EPOCH, tail), _counts(_STEP, tail)
    if epochs:
        progress.epoch, progress.total_epochs = epochs[-1]
    if steps and (progress.step is None or (steps[-1][1] and not epochs)):
        progress.step, progress.total_steps = steps[-1]
    first_epochs = _counts(_EPOCH, head)
    early, late = (first_epochs, epochs) if epochs or first_epochs else (_counts(_STEP, head), steps)
    if early and late and (total := late[-1][1]) and late[-1][0] > early[0][0] and late == sorted(late):
        progress.ends = _end(started, written, early[0][0] - 1, late[-1][0], total)


def _counts(pattern: re.Pattern[str], text: str) -> list[tuple[int, int | None]]:
    return [(int(count), int(total) if total else None) for count, total in pattern.findall(text)]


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
        texts = [_STYLE_OR_MOVE.sub("", part.decode(errors="replace")) for part in (head, file.read(_WINDOW))]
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
