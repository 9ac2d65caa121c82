"""safe-train report"""

import gc
import json
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from launcher.batch.queue.lookup import unstarted_jobs
from launcher.cli.run_options import Json
from launcher.errors import UserError
from launcher.record.files import write_named
from launcher.results.history.night import find_night, parse_since
from launcher.results.history.records import Records
from launcher.results.report.terminal import night_text
from launcher.system.console import tell


def command(
    since: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="Like 3d, 18:00 or 2026-03-01. Default: the last 24 hours."),
    ] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the report as one web page.")
    ] = None,
    limit: Annotated[
        int,
        typer.Option("--limit", "-n", metavar="N", min=1, help="How many runs to describe. All are counted."),
    ] = 50,
    as_json: Json = False,
) -> None:
    """Sum up the last night's runs."""
    gc.disable()  # thousands of summaries make no cycles, and looking for them takes time
    records = Records()
    night = find_night(records, None if since is None else parse_since(since, datetime.now()), unstarted_jobs)
    if html:
        from launcher.results.report.page import night_page

        _save(html, night_page(night, records, limit))
    if as_json:
        document = {
            "since": datetime.fromtimestamp(night.since).astimezone().isoformat(timespec="seconds"),
            "outcomes": night.outcomes,
            "seconds_lost": night.seconds_lost,
            "runs": [vars(brief) for brief in night.runs],
            "unstarted": [
                {
                    "job": job.job,
                    "command": job.command,
                    "reason": job.reason,
                    "blocked": job.hindrance or None,
                }
                for job in night.unstarted
            ],
            "sweeps": [
                {
                    "name": sweep.name,
                    "mixed": sweep.is_mixed,
                    "jobs": [
                        {"job": e.job, "values": e.values, "run": run and run.id} for e, run in sweep.rows
                    ],
                }
                for sweep in night.sweeps
            ],
        }
        print(json.dumps(document), flush=True)
    elif not html:
        print(night_text(night, limit), flush=True)
    records.warn()


def _save(path: Path, page: str) -> None:
    try:
        write_named(path := path.expanduser(), page)
    except (OSError, RuntimeError) as error:
        why = getattr(error, "strerror", error)
        raise UserError(
            f"Cannot write {path} ({why}). Name a file in a folder that you can write to."
        ) from None
    tell(f"Wrote {path}. Open it in a browser.")
