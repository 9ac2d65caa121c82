"""safe-train show"""

import json
from typing import Annotated

import typer

from launcher.cli.run_options import Json
from launcher.system.console import tell

RunChoice = Annotated[
    str | None,
    typer.Argument(metavar="[RUN]", help="An id, or any unique part of one. Default: the latest run."),
]


def command(run: RunChoice = None, as_json: Json = False) -> None:
    """Show one run: its attempts, causes and changes."""
    from launcher.results.history.find import find_run
    from launcher.results.history.records import Records
    from launcher.results.report.terminal import run_text

    records = Records()
    found, brief = find_run(records, run)
    print(json.dumps(records.record(found.id), indent=2) if as_json else run_text(found, brief), flush=True)
    if warning := records.warning():
        tell(warning, "warning")
