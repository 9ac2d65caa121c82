"""Each job in jobs/cases.py and jobs/deep.py, with a remedy on from the start, against its bare self.

One test takes all of a Keras's cases, so that parallel workers never repeat a run.
"""

import json

import pytest

from tests.keras.reports import KERASES, case_names, reports
from tests.lab import BOUNDED_CPU, python_of

pytestmark = [pytest.mark.tensorflow, pytest.mark.timeout(1500)]
COUNTING = BOUNDED_CPU | {"TF_CPU_BFC_MEM_LIMIT_IN_MB": "2000"}
TOLERANCES = {"loss_scaling": 1e-3, "eager_gradient_penalty": 1e-4}  # float16; a gradient of a gradient


def verdicts(report):
    """What the remedies came to: a fidelity, or that one was declined. Anything else is a fault."""
    return {each.get("fidelity", each["topic"]) for each in report["events"] if each["topic"] != "offer"}


def expected(name):
    """A case's name begins with it."""
    kind = name.partition("_")[0]
    return (
        {kind}
        if kind in ("changed", "equivalent", "declined")
        else set()
        if kind == "untouched"
        else {"exact"}
    )


@pytest.mark.parametrize("keras", KERASES)
def test_slices_give_the_same_result_or_say_why_not(keras, subtests):
    settings = ({"inference_slices": 4} if keras == "keras-3" else {}) | {"micro_batches": 4}
    words = ["cases", json.dumps(settings)]
    for name, report in reports("compare.py", keras, case_names("cases.py", keras), words).items():
        with subtests.test(name):
            assert verdicts(report) == expected(name)
            assert name.startswith("equivalent") or report["distance"] < TOLERANCES.get(name, 1e-5)


def test_slices_hold_neither_all_the_logits_nor_a_second_copy_of_the_gradients():
    words = ["lean", json.dumps({"micro_batches": 16})]
    found = reports("compare.py", "keras-3", ["large_vocabulary", "large_weights"], words, COUNTING)
    assert max(report["distance"] for report in found.values()) < 1e-5
    assert found["large_vocabulary"]["peak"][1] < 8  # the logits of a batch take 16 MB
    assert found["large_weights"]["peak"][1] < 45  # the weights, and the sums of their gradients, 32 MB


def recomputed(keras, names, **options):
    return reports("compare.py", keras, names, ["deep", json.dumps({"recompute": True})], COUNTING, **options)


@pytest.mark.parametrize("keras", KERASES)
def test_recomputing_gives_the_same_result_in_less_memory(keras, subtests):
    for name, report in recomputed(keras, case_names("deep.py", keras)).items():
        with subtests.test(name):
            assert verdicts(report) == expected(name)
            assert report["distance"] < TOLERANCES.get(name, 1e-5)
            assert report["left"][1] < max(report["left"][0], 0) + 1
            if not name.startswith("declined") and "penalty" not in name:
                assert report["peak"][1] < 0.8 * report["peak"][0]


def test_recomputing_works_on_the_keras_of_tensorflow_1_15_and_2_0():
    names = ["nested_in_a_sequential", "traced_loop", "eager_loop"]
    for report in recomputed("keras-3", names, python=python_of("tf1")).values():
        assert verdicts(report) == {"exact"}
        assert report["distance"] < 1e-5
