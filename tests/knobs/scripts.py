"""Small training scripts, and what they see on a retry."""

import textwrap
from pathlib import Path

from launcher.discovery.plan import make_plan
from launcher.ladder.load import load_ladder
from launcher.model.job import Job
from tests.lab import OOM, PYTHON

# Stands in for the frameworks. It lives outside the project, as they do.
LIBRARY = f"""
import os, sys

def see(*values):
    print(*values, flush=True)
    if os.environ["SAFE_TRAIN_ATTEMPT"] == "1":
        sys.exit({OOM!r})

def DataLoader(dataset, batch_size=1, **more):
    return batch_size

class Anything:
    def batch(self, size):
        return size

    def fit(self, x=None, y=None, batch_size=None, **more):
        return batch_size

    evaluate = map = fit

model = train_set = val_set = Anything()
"""
QUARTER = "ladder: [{batch_size: 25%}]"


def write(lab, files):
    """`files` is the text of train.py, or a mapping of names to texts."""
    library = lab.root / "library" / "lib" / "python3" / "site-packages"
    library.mkdir(parents=True, exist_ok=True)
    (library / "framework.py").write_text(LIBRARY)
    lab.env["PYTHONPATH"] = str(library)
    lab.env["PATH"] = f"{Path(PYTHON).parent}:{lab.env['PATH']}"
    for name, text in ({"train.py": files} if isinstance(files, str) else files).items():
        header = "from framework import *\n" if name.endswith(".py") and "see(" in text else ""
        lab.write(name, header + textwrap.dedent(text).lstrip("\n"))


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path: path.read_bytes() for path in files}


def retried(lab, files, *command, ladder=QUARTER, env=None):
    """What the job prints on each of its two attempts. Its files must be left as they were."""
    write(lab, files)
    lab.ladder(ladder)
    before = snapshot(lab.folder)
    result = lab.run("--", *(command or ("python", "train.py")), env=env)
    assert result.code == 0, result.err
    assert snapshot(lab.folder) == before
    return result.out.splitlines()


def plan_of(lab, files, *command, ladder=QUARTER):
    write(lab, files)
    lab.ladder(ladder)
    job = Job(command or ("python", "train.py"), lab.folder, {"PATH": lab.env["PATH"]})
    return make_plan(load_ladder(None, lab.folder), job)
