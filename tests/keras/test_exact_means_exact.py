"""Whatever a job is made of, `exact` means the weights and outputs that it has with no limit.

For more jobs, and the count of each fidelity:

    KERAS_JOBS=150 scripts/test -s -n0 tests/keras/test_exact_means_exact.py
"""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from launcher.model.fidelity import worst
from tests.keras.reports import reports
from tests.lab import BOUNDED_CPU

JOBS = int(os.environ.get("KERAS_JOBS", "4"))
JOBS_IN_A_PROCESS = 8
PROCESSES = 4  # they mostly sleep, since TensorFlow waits 10 s at each failure


def fidelity(report):
    events = report["events"]
    assert not [each for each in events if each["topic"] in ("trouble", "unavailable")]
    if report["distance"] is None:
        return "needs a restart"
    found = [each["fidelity"] for each in events if each["topic"] == "applied"]
    found += ["unverified" for each in events if each["topic"] == "raised"]
    return worst(found) if found else "fitted"


def some_reports(first):
    seeds = list(map(str, range(JOBS)[first : first + JOBS_IN_A_PROCESS]))
    keras = "tf.keras-2" if first // JOBS_IN_A_PROCESS % 3 == 1 else "keras-3"
    return reports("awkward.py", keras, seeds, variables=BOUNDED_CPU | {"TF_CPU_BFC_MEM_LIMIT_IN_MB": "128"})


@pytest.mark.tensorflow
@pytest.mark.timeout(600 + 60 * JOBS)
def test_exact_means_the_same_weights_and_outputs(subtests):
    counts = Counter()
    with ThreadPoolExecutor(PROCESSES) as pool:
        for found in pool.map(some_reports, range(0, JOBS, JOBS_IN_A_PROCESS)):
            for seed, report in found.items():
                with subtests.test(seed, **report["parts"]):
                    counts[fidelity(report)] += 1
                    assert fidelity(report) not in ("exact", "fitted") or report["distance"] < 1e-4
    print(dict(counts))
    assert counts["exact"] >= JOBS / 3
