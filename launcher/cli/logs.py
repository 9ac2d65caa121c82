"""safe-train logs"""

import sys
from typing import Annotated

import typer

from launcher.batch.queue.lookup import await_run, job_or_run, without_run
from launcher.cli.show import RunChoice
from launcher.errors import LAUNCHER_ERROR
from launcher.results.history.find import find_id, find_run
from launcher.results.history.follow import read_logs
from launcher.results.history.records import Records
from launcher.results.report.screen import Screen
from launcher.results.report.words import LABELS
from launcher.system.console import tell, warn


def command(
    run: RunChoice = None,
    attempt: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only this attempt.")] = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on printing until the run ends.")
    ] = False,
) -> int:
    """Print what a run's attempts printed."""
    records = Records()
    meant = job_or_run(records, run)
    if isinstance(meant, int):
        tell(without_run(meant)[0])
        if not follow or not (meant := await_run(meant)):
            return 0
    run_id = find_id(records, meant)
    records.warn()
    screen, code, mid_line = Screen() if sys.stdout.isatty() else None, 0, False
    for item in read_logs(records, run_id, attempt, follow):
        if isinstance(item, bytes):
            if screen:
                sys.stdout.write(screen.text(item))
            else:
                sys.stdout.buffer.write(item)
            sys.stdout.flush()
            mid_line = not item.endswith(b"\n")
        elif isinstance(item, OSError):
            warn(f"Cannot read {item.filename} ({item.strerror}).")
            code = LAUNCHER_ERROR
        else:
            print(end="\n" * mid_line, flush=True)
            mid_line = False
            tell(
                f"Attempt {item.number} of run {run_id}"
                + (f": {'; '.join(item.changes)}" if item.changes else "")
            )
    _, brief = find_run(records, run_id)
    print(end="\n" * (mid_line and bool(screen)), flush=True)
    if not brief.attempts:
        tell(f"Run {run_id} has made no attempt. {brief.reason}".strip())
    elif follow and not attempt:
        tell(f"{LABELS[brief.outcome]}. {brief.reason}".strip())
    return code
