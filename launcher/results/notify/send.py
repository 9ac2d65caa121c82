"""Sends a run's notifications, each to an Apprise URL or a command."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict

import psutil

from launcher.model.ladder import Notice
from launcher.model.run import Run
from launcher.record.paths import RunPaths
from launcher.results.notify import through_apprise
from launcher.results.notify.message import Message, compose
from launcher.system import command_line
from launcher.system.census import Census
from launcher.units import format_duration

PATIENCE = 30
_APPRISE_PROBLEMS = {
    through_apprise.MISSING: "Apprise is missing. Run pip install apprise or pipx inject safe-train apprise.",
    through_apprise.BAD_URL: "Apprise does not understand the URL. Check it under `notify:` in the ladder.",
    through_apprise.UNDELIVERED: "the service could not be reached, or refused it.",
}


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


def deliver(notice: Notice, message: Message, run_id: str, patience: float) -> str | None:
    """Returns what went wrong. It names only the scheme or the program: the rest may hold a key."""
    if notice.url:
        scheme = re.match(r"\w+://", notice.url)
        target, problems = scheme[0] if scheme else "a URL", _APPRISE_PROBLEMS
        argv: Sequence[str] = [sys.executable, through_apprise.__file__]
        given, env = json.dumps({"url": notice.url, **asdict(message)}), {}
    else:
        target, problems = f"`{notice.command[0].partition(' ')[0]}`", {}
        argv, given = notice.command, f"{message.title}\n{message.text}\n"
        env = {
            "SAFE_TRAIN_EVENT": message.event,
            "SAFE_TRAIN_TITLE": message.title,
            "SAFE_TRAIN_TEXT": message.text,
            "SAFE_TRAIN_RUN": run_id,
            "SAFE_TRAIN_RECORD": str(RunPaths.of(run_id).record),
        }
    try:
        code = _call(argv, given, env, patience)
    except subprocess.TimeoutExpired:
        problem = f"it was not done after {format_duration(patience)}."
    except (OSError, ValueError) as error:
        problem = f"it could not be started ({getattr(error, 'strerror', error)})."
    else:
        if not code:
            return None
        problem = problems.get(code, f"it ended with exit code {code}.")
    return f"The notification through {target} failed: {problem}"


def _call(argv: Sequence[str], given: str, env: Mapping[str, str], patience: float) -> int:
    # Its output is dropped, since a failing client tends to quote its URL.
    process = subprocess.Popen(
        command_line(argv, os.environ),
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={**os.environ, **env},
    )
    try:
        process.communicate(given.encode(), patience)
    except subprocess.TimeoutExpired:
        descendants = Census(process.pid).members()
        with suppress(OSError, subprocess.TimeoutExpired):
            process.kill()
            process.wait(1)
        for each in descendants:
            with suppress(psutil.Error):
                each.kill()
        raise
    return process.returncode
