"""Runs each case unsplit and then split, and prints a JSON line on how the two differ.

Arguments name the cases; without any, all run. It works on any tf.keras from TensorFlow 2.2 on.
"""

# ruff: noqa: B905
import functools
import json
import os
import random
import sys
import tempfile
import traceback

import cases
import numpy as np
import tensorflow as tf
from safe_train_inside import notes
from safe_train_inside.frameworks.keras import slicing
from safe_train_inside.frameworks.keras.library import after_keras

SLICES = 4


def run(case):
    cases.keras.backend.clear_session()
    random.seed(1)
    np.random.seed(1)
    tf.random.set_seed(1)
    cases.LARGEST.assign(0)
    try:
        numbers = [np.asarray(each, "float64") for each in tf.nest.flatten(case())]
    except Exception:
        return {"error": traceback.format_exc()}
    return {"numbers": numbers, "largest": int(cases.LARGEST.numpy())}


def distance(whole, split):
    if [each.shape for each in whole] != [each.shape for each in split]:
        return float("inf")
    return float(np.max([np.max(np.abs(a - b) / (1 + np.abs(a))) for a, b in zip(whole, split)]))


chosen = {name: case for name, case in cases.CASES.items() if name in sys.argv[1:] or not sys.argv[1:]}
unsplit = {name: run(case) for name, case in chosen.items()}
journal = slicing.Journal()
after_keras(functools.partial(slicing.hook, SLICES, journal))
with tempfile.TemporaryDirectory() as folder:
    for name, case in chosen.items():
        path = os.path.join(folder, name)
        open(path, "w").close()
        notes.send_to(path.__str__)
        journal.__init__()  # as if each case had a process of its own
        whole, split = unsplit[name], run(case)
        report = {"case": name, "unsplit_error": whole.get("error"), "error": split.get("error")}
        if "numbers" in whole and "numbers" in split:
            report["distance"] = distance(whole["numbers"], split["numbers"])
            report["largest"] = [whole["largest"], split["largest"]]
        with open(path) as file:
            report["notes"] = [json.loads(line) for line in file]
        print(json.dumps(report), flush=True)
