"""Runs each case bare and then with a remedy on from the start, and prints a JSON line on how they differ.

The arguments are the module of cases, the remedies as JSON, and the names of the cases.
"""

import importlib
import json
import sys

import tensorflow as tf
from measuring import distance, measured, notes_sent
from safe_train_inside.frameworks.keras import install, journal, recompute
from safe_train_inside.protocol import JobConfig

cases = importlib.import_module(sys.argv[1])
chosen = {name: cases.CASES[name] for name in sys.argv[3:] or cases.CASES}
largest = getattr(cases, "LARGEST", None)


def run(case):
    if largest is None:
        return measured(case)
    largest.assign(0)
    return {**measured(case), "largest": int(tf.identity(largest))}


bare = {name: run(case) for name, case in chosen.items()}
sent = notes_sent()
install(JobConfig(settings=json.loads(sys.argv[2])))
for name, case in chosen.items():
    for memory in (sent, journal._latest, recompute._helps):  # as if each case had a process of its own
        memory.clear()
    both = bare[name], run(case)
    report = {key: [each.get(key) for each in both] for key in ("largest", "peak", "left")}
    print(json.dumps({"case": name, "distance": distance(*both), "notes": sent, **report}), flush=True)
