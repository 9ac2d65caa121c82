"""safe-train show"""

import json
from typing import Annotated

import typer

from launcher.batch.queue.lookup import job_or_run, without_run
from launcher.cli.completion import jobs_and_runs
from launcher.cli.run_options import Json
from launcher.record.document import to_document
from launcher.results.history.find import find_run
from launcher.results.history.records import Records
from launcher.results.history.running import progress_of
from launcher.results.report.terminal import run_text

RunChoice = Annotated[
    str | None,
    typer.Argument(
        metavar="[RUN]",
        help="A job's number or name, or a run's id or a unique part of it. Default: the latest run.",
        autocompletion=jobs_and_runs,
    ),
]


def command(run: RunChoice = None, as_json: Json = False) -> None:
    """Show one run: its attempts, causes and changes."""
    records = Records()
    meant = job_or_run(records, run)
    if isinstance(meant, int):
        text, document = without_run(meant)
        print(json.dumps(document, indent=2) if as_json else text, flush=True)
        return
    found, brief = find_run(records, meant)
    if as_json:
        print(json.dumps(to_document(found), indent=2), flush=True)
    else:
        print(run_text(found, brief, progress_of(found)), flush=True)
    records.warn()
