"""Each job in jobs/cases.py and jobs/deep.py, with a remedy on from the start, against its bare self.

One test takes all of a Keras's cases, so that parallel workers never repeat a run.
"""

import json

import pytest

from tests.keras.reports import KERASES, case_names, reports
from tests.lab import BOUNDED_CPU, python_of

pytestmark = [pytest.mark.tensorflow, pytest.mark.timeout(1500)]
BATCH, SLICE = 14, 4
TOLERANCES = {"loss_scaling": 1e-3, "eager_gradient_penalty": 1e-4}  # float16; a gradient of a gradient
# What the summary must say. A case that is not listed must add nothing to it.
SAID = {
    "changed_batch_norm": "BatchNormalization saw one slice",
    "changed_coupled_loss": "The loss dice couples the examples",
    "changed_mixing_in_training": "The model mixes the examples",
    "changed_own_statistics": "was updated once for each slice",
    "equivalent_dropout": "Random layers drew other numbers",
    "declined_own_train_step": "its own train_step",
    "declined_no_common_axis": "no common batch axis",
    "declined_no_common_axis_at_run_time": "no common batch axis",
    "declined_mixed_examples": "depends on the others in its batch",
    "declined_stateful": "keeps a state",
    "declined_fixed_batch": "a batch of two examples",
    "declined_loss_of_no_known_form": "a mean or a sum",
    "declined_loss_that_needs_a_positive": "may not be finite",
}


def verdicts(report):
    return [event for event in report["notes"] if event["topic"] != "offer"]


def check_slices(name, report):
    events, kind = verdicts(report), name.split("_")[0]
    said = {event["say"] for event in events if event.get("say")}
    assert [SAID.get(name, "nothing") in sentence for sentence in said] == [True] * (name in SAID)
    whole, split = report["largest"]
    if kind == "declined":
        assert (report["distance"], split, events[-1]["topic"]) == (0, whole, "declined")
        return
    assert {event["topic"] for event in events} == {"applied"}
    assert events[0]["fidelity"] == (kind if kind in ("changed", "equivalent") else "exact")
    if not name.startswith("mirrored"):  # its replicas cannot share a witness
        assert (whole, split) == (BATCH, SLICE)
    if events[0]["fidelity"] == "exact" or name == "changed_batch_norm":
        assert report["distance"] < TOLERANCES.get(name, 1e-5)


@pytest.mark.parametrize("keras", KERASES)
def test_a_step_is_split_to_the_same_result_or_says_why_not(keras, subtests):
    words = ["cases", json.dumps({"micro_batches": 4})]
    for name, report in reports("compare.py", keras, case_names("cases.py", keras), words).items():
        with subtests.test(name):
            check_slices(name, report)


def test_a_direct_call_runs_in_pieces_unless_it_trains_or_is_being_saved():
    words = ["called", json.dumps({"inference_slices": True})]
    for name, report in reports("compare.py", "keras-3", case_names("called.py", "keras-3"), words).items():
        assert report["largest"] == [BATCH, BATCH if name.startswith("whole") else 2], name  # 2 in the trial
        assert report["distance"] < 1e-5, name


def recomputed(keras, names, **options):
    counting = BOUNDED_CPU | {"TF_CPU_BFC_MEM_LIMIT_IN_MB": "2000"}
    return reports("compare.py", keras, names, ["deep", json.dumps({"recompute": True})], counting, **options)


@pytest.mark.parametrize("keras", KERASES)
def test_recomputing_gives_the_same_result_in_less_memory(keras, subtests):
    for name, report in recomputed(keras, case_names("deep.py", keras)).items():
        with subtests.test(name):
            is_declined = name.startswith("declined")
            assert [event["topic"] for event in verdicts(report)] == [
                "declined" if is_declined else "applied"
            ]
            assert report["distance"] < TOLERANCES.get(name, 1e-5)
            assert report["left"][1] < max(report["left"][0], 0) + 1
            if not is_declined and "penalty" not in name:
                assert report["peak"][1] < 0.8 * report["peak"][0]


def test_recomputing_works_on_the_keras_of_tensorflow_1_15_and_2_0():
    names = ["nested_in_a_sequential", "traced_loop", "eager_loop"]
    for report in recomputed("keras-3", names, python=python_of("tf1")).values():
        assert [event["topic"] for event in verdicts(report)] == ["applied"]
        assert report["distance"] < 1e-5
