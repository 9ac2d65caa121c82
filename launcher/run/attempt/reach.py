"""Gets the hooks into a job whose command or shell script sets PYTHONPATH anew."""

import os
import re
import shlex
import shutil
from contextlib import suppress
from pathlib import Path

from launcher.command.launchers import LAUNCHERS
from launcher.command.program import PYTHON, Program
from launcher.model.job import Job, Launch
from launcher.run.attempt.environment import INSIDE

_SETS_ANEW = re.compile(r"\bunset +PYTHONPATH\b|\bPYTHONPATH=(?!\S*PYTHONPATH)")
# Such a script would take our stand-in for its Python's real place.
_ASKS_WHERE = re.compile(r"\b(which|whereis|command +-v|type +-[pP])\b")
_STAND_IN = """#!/bin/sh
here={here}:
PATH=${{PATH%%"$here"*}}${{PATH#*"$here"}}
PYTHONPATH={inside}${{PYTHONPATH:+:$PYTHONPATH}} exec {name} "$@"
"""


def reaching(launch: Launch, job: Job, program: Program, folder: Path) -> Launch:
    """A shell script finds stand-ins for Python in `folder`, which put ours back and then step aside."""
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
    return bool(program.script or program.sealed or "python" in (program.shell or ""))
