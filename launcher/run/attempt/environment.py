"""The environment that an attempt runs in, and through which the hooks reach it."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from launcher.command.containers import variables
from launcher.command.launchers import LAUNCHERS
from launcher.command.program import PYTHON, Program
from launcher.gpus.cards import Card
from launcher.gpus.visible import ORDER, VISIBLE
from launcher.inside.safe_train_inside.protocol import VARIABLE, write_job_config
from launcher.model.job import Job, Launch
from launcher.model.ladder import MEMORY_FRACTION
from launcher.model.settings import GROWTH
from launcher.units import MIB

INSIDE = Path(__file__).parents[2] / "inside"
_JAX_FRACTIONS = ("XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION")
_JAX_DEFAULT = 0.75
_TF_RESERVE = "TF_DEVICE_MIN_SYS_MEMORY_IN_MB"
_SETS_ANEW = re.compile(r"\bunset +PYTHONPATH\b|\bPYTHONPATH=(?!\S*PYTHONPATH)")
# Such a script would take our stand-in for its Python's real place.
_ASKS_WHERE = re.compile(r"\b(which|whereis|command +-v|type +-[pP])\b")
_STAND_IN = """#!/bin/sh
here={here}:
PATH=${{PATH%%"$here"*}}${{PATH#*"$here"}}
PYTHONPATH={inside}${{PYTHONPATH:+:$PYTHONPATH}} exec {name} "$@"
"""


def with_defaults(env: Mapping[str, str]) -> dict[str, str]:
    """A value that the user exported wins."""
    return {GROWTH: "true", "PYTHONUNBUFFERED": "1", **env}


def attempt_environment(
    inherited: Mapping[str, str],
    launch: Launch,
    *,
    run_id: str,
    number: int,
    visible: str | None,
    cards: Sequence[Card],
    events: Path | None = None,
) -> dict[str, str]:
    env = with_defaults(inherited)
    if cards:
        env.setdefault(ORDER, "PCI_BUS_ID")
    if visible is not None:
        env[VISIBLE] = visible
        env |= variables(launch.argv, {name: env[name] for name in (VISIBLE, ORDER) if name in env})
    env |= {"SAFE_TRAIN_RUN": run_id, "SAFE_TRAIN_ATTEMPT": str(number), **launch.env}
    if job_config := launch.job_config:
        if fraction := job_config.settings.get(MEMORY_FRACTION):
            stand_ins = _fraction_variables(fraction, cards, env)
            env |= stand_ins
            job_config = job_config.but(stand_ins=list(stand_ins))
        smallest = min((card.total or 0 for card in cards), default=0)
        job_config = job_config.but(card_mib=smallest // MIB)
        env[VARIABLE] = write_job_config(
            job_config.but(events=str(events or ""), visible=env.get(VISIBLE, ""))
        )
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(INSIDE), env.get("PYTHONPATH")]))
    return env


def _fraction_variables(fraction: float, cards: Sequence[Card], env: Mapping[str, str]) -> dict[str, str]:
    """A rougher cap, for a job whose shell script or `python -I` keeps our code from loading."""
    variables = {}
    if not any(env.get(name) for name in _JAX_FRACTIONS):
        variables[_JAX_FRACTIONS[1]] = str(min(fraction, _JAX_DEFAULT))
    spare = [card.free - fraction * card.total for card in cards if card.free and card.total]
    if spare and max(spare) > 0 and _TF_RESERVE not in env:
        variables[_TF_RESERVE] = str(int(max(spare)) // MIB)
    return variables


def reaching(launch: Launch, job: Job, program: Program, folder: Path) -> Launch:
    """For a command or a shell script that sets PYTHONPATH anew.

    A shell script finds stand-ins for Python in `folder`, which put ours back and then step aside.
    """
    if "PYTHONPATH" in program.assigned:
        old = f"PYTHONPATH={program.assigned['PYTHONPATH']}"
        new = f"PYTHONPATH={os.pathsep.join(filter(None, [str(INSIDE), program.assigned['PYTHONPATH']]))}"
        launch = launch._replace(argv=tuple(new if word == old else word for word in launch.argv))
    text, path = program.shell or "", launch.env.get("PATH", job.env.get("PATH"))
    if os.name != "posix" or not path or not _SETS_ANEW.search(text) or _ASKS_WHERE.search(text):
        return launch
    names = {word for word in re.findall(r"[\w.]+", text) if PYTHON.fullmatch(word) or word in LAUNCHERS}
    with suppress(OSError):
        folder.mkdir(exist_ok=True)
        for name in filter(lambda name: shutil.which(name, path=path), names):
            places = {"here": shlex.quote(str(folder)), "inside": shlex.quote(str(INSIDE))}
            (folder / name).write_text(_STAND_IN.format(name=name, **places), encoding="utf-8")
            (folder / name).chmod(0o700)
        return launch._replace(env={**launch.env, "PATH": f"{folder}:{path}"})
    return launch


def runs_python(program: Program) -> bool:
    return bool(program.script or program.bars_hooks or "python" in (program.shell or ""))
