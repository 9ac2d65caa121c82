"""Runs the cases of a script under jobs/ in one process, since importing TensorFlow is slow."""

import json
import os
import re
import subprocess
from pathlib import Path

from tests.lab import PYTHON, ROOT

JOBS = Path(__file__).parent / "jobs"
KERASES = {"keras-3": {}, "tf.keras-2": {"TF_USE_LEGACY_KERAS": "1"}}


def case_names(script, keras):
    marks = r"(?:keras_3_)?(?:case|unasked)" if keras == "keras-3" else "case|unasked"
    return re.findall(rf"^@(?:{marks})\b.*\ndef (\w+)", (JOBS / script).read_text(encoding="utf-8"), re.M)


def reports(script, keras, names, words=(), variables=(), python=PYTHON):
    env = {name: text for name, text in os.environ.items() if not name.startswith(("TF_", "KERAS_"))}
    env |= {"PYTHONPATH": str(ROOT / "launcher" / "inside"), "CUDA_VISIBLE_DEVICES": "-1", **KERASES[keras]}
    env |= {"TF_CPP_MIN_LOG_LEVEL": "2", **dict(variables)}
    done = subprocess.run(
        [python, JOBS / script, *words, *names], env=env, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stderr
    assert "AutoGraph could not" not in done.stderr
    found = {report["case"]: report for report in map(json.loads, done.stdout.splitlines())}
    assert set(found) == set(names)
    return found
