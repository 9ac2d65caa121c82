"""Runs each case bare and then with a remedy on from the start, and prints a JSON line on how they differ.

The arguments are the module of cases, the remedies as JSON, and the names of the cases.
"""

import importlib
import json
import sys

from measuring import distance, events_sent, measured
from safe_train_inside.frameworks import keras, tensorflow
from safe_train_inside.protocol import JobConfig

cases = importlib.import_module(sys.argv[1])
chosen = {name: cases.CASES[name] for name in sys.argv[3:] or cases.CASES}
bare = {name: measured(case) for name, case in chosen.items()}
sent, job_config = events_sent(), JobConfig(settings=json.loads(sys.argv[2]))
keras.install(job_config)
for name, case in chosen.items():
    sent.clear()
    tensorflow.install(job_config).functions._applied.clear()  # as if each case had a process of its own
    both = bare[name], measured(case)
    report = {key: [each[key] for each in both] for key in ("peak", "left")}
    print(json.dumps({"case": name, "distance": distance(*both), "events": sent, **report}), flush=True)
