"""safe-train show"""

import json
from typing import Annotated

import typer

from launcher.cli.run_options import Json
from launcher.output.console import tell

RunChoice = Annotated[
    str | None,
    typer.Argument(metavar="[RUN]", help="An id, or any unique part of one. Default: the latest run."),
]


def command(run: RunChoice = None, as_json: Json = False) -> None:
    """Show one run: its attempts, causes and changes."""
    from launcher.history.find import find_run
    from launcher.history.shelf import Shelf
    from launcher.report.terminal import run_text

    shelf = Shelf()
    found, brief = find_run(shelf, run)
    print(json.dumps(shelf.record(found.id), indent=2) if as_json else run_text(found, brief), flush=True)
    if warning := shelf.warning():
        tell(warning, "warning")
