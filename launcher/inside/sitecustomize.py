"""Python loads this at start-up in a job whose rung needs code inside it.

It installs the hooks, takes this folder off sys.path, and then loads the sitecustomize that it hid.
This folder runs on the job's own Python: standard library only, Python 3.6 and later.
"""

import importlib
import os
import sys


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    try:
        importlib.import_module("safe_train_inside").install()
    except Exception as error:
        sys.stderr.write(f"safe-train: warning: its settings could not be applied in this job: {error!r}\n")
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    ours = sys.modules.pop("sitecustomize")
    try:
        importlib.import_module("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


_start()
