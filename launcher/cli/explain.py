"""safe-train explain"""

import json
import sys
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from launcher.cli.run_options import Json, LadderChoice
from launcher.diagnosis.catalogue import catalogue
from launcher.diagnosis.saved_log import read_log
from launcher.diagnosis.scanner import Scanner
from launcher.diagnosis.verdict import Circumstances, judge
from launcher.errors import UserError
from launcher.ladder.load import load_ladder
from launcher.system.console import printable


def command(
    log: Annotated[str, typer.Argument(metavar="LOG", help="A saved log, or - for standard input.")],
    exit_code: Annotated[int | None, typer.Option(metavar="N", help="The job's exit code, if known.")] = None,
    ladder: LadderChoice = None,
    as_json: Json = False,
) -> None:
    """Name the failure in a saved log."""
    loaded = load_ladder(ladder, Path())
    scanner = Scanner(catalogue(loaded.signatures, loaded.silence))
    try:
        with nullcontext(sys.stdin.buffer) if log == "-" else open(log, "rb") as file:
            for chunk in read_log(file):
                scanner.feed(chunk)
    except OSError as error:
        raise UserError(
            f"{log}: cannot be read ({error.strerror}). Name a log file, or - for stdin."
        ) from None
    verdict = judge(scanner.finish(), Circumstances(exit_code))
    if as_json:
        print(json.dumps({**asdict(verdict), "retryable": verdict.kind.retryable}, indent=2))
        return
    lines = [f"{verdict.kind}: {verdict.kind.meaning}", *(f"  | {line}" for line in verdict.evidence)]
    print(printable("\n".join([*lines, verdict.advice]).rstrip()))
