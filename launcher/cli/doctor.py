"""safe-train doctor"""

import json
import shutil
import sys
from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated

import typer

from launcher.cli.run_options import Json, LadderChoice
from launcher.doctor.framework import check_frameworks
from launcher.doctor.machine import Finding, check_cards, check_ladder, check_state_folder, check_variables
from launcher.gpus.request import Request
from launcher.gpus.reservation import Reservation, Terms
from launcher.system.console import printable
from launcher.system.proc import inherited_environment


def command(
    python: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="The Python that you train with. Default: the one on PATH."),
    ] = None,
    ladder: LadderChoice = None,
    as_json: Json = False,
) -> int:
    """Check the driver, the cards, the ladder, TensorFlow, PyTorch and JAX. Exits 1 on a problem."""
    findings = []
    for finding in _check(
        python or shutil.which("python") or shutil.which("python3") or sys.executable, ladder
    ):
        findings.append(finding)
        if not as_json:
            text = printable(finding.text).replace("\n", "\n" + " " * 21)
            print(f"{finding.level:8} {finding.topic:11} {text}", flush=True)
    if as_json:
        print(json.dumps([asdict(finding) for finding in findings], indent=2))
    return int(any(finding.level == "problem" for finding in findings))


def _check(python: str, ladder: str | None) -> Iterator[Finding]:
    env = inherited_environment()
    reservation = Reservation(Request(1), Terms(wait=0, share=False, require_gpu=False), env)
    yield from check_cards(reservation)
    yield from check_variables(reservation, env)
    yield check_ladder(ladder)
    yield check_state_folder()
    yield from check_frameworks(python, reservation, env)
