"""safe-train runs"""

import json
from typing import Annotated

import typer

from launcher.cli.run_options import Json
from launcher.results.history.find import NO_RUNS
from launcher.results.history.records import Records
from launcher.results.report.terminal import runs_text
from launcher.system.console import tell


def command(
    limit: Annotated[int, typer.Option("--limit", "-n", metavar="N", min=1, help="How many runs.")] = 20,
    as_json: Json = False,
) -> None:
    """List runs, newest first."""
    records = Records()
    runs = records.newest(limit + 1)
    progress = {brief.id: records.progress(brief) for brief in runs[:limit]}
    if as_json:
        print(
            json.dumps(
                [{**vars(brief), "progress": progress[brief.id]} for brief in runs[:limit]], default=vars
            )
        )
    elif runs:
        print(runs_text(runs[:limit], progress), flush=True)
        if len(runs) > limit:
            tell("There are older runs. Raise --limit to see them.")
    elif not records.unreadable:
        tell(NO_RUNS)
    records.warn()
