"""Each job in jobs/cases.py against its unsplit self.

One test takes all of a Keras's cases, so that parallel workers never repeat a run.
"""

import pytest

from tests.keras.reports import KERASES, case_names, reports

pytestmark = [pytest.mark.tensorflow, pytest.mark.timeout(1500)]
BATCH, SLICE = 14, 4
TOLERANCES = {"loss_scaling": 1e-3}  # float16
# What the summary must say. A case that is not listed must add nothing to it.
SAID = {
    "remarked_batch_norm": "BatchNormalization saw one slice",
    "remarked_coupled_loss": "The loss dice couples the examples",
    "declined_own_train_step": "its own train_step",
    "declined_strategy": "OneDeviceStrategy",
    "declined_no_common_axis": "no common batch axis",
    "declined_no_common_axis_at_run_time": "no common batch axis",
    "declined_mixed_examples": "depends on the others in its batch",
    "declined_stateful": "keeps a state",
    "declined_fixed_batch": "two made-up examples",
    "declined_loss_of_no_known_form": "a mean or a sum",
    "declined_loss_that_needs_a_positive": "may not be finite",
    "split_training_and_declined_prediction": "predict step was not split",
}


def check(name, report):
    assert not report["unsplit_error"]
    assert not report["error"]
    said = {note["say"] for note in report["notes"] if "say" in note}
    assert [SAID.get(name, "nothing") in sentence for sentence in said] == [True] * (name in SAID)
    whole, split = report["largest"]
    if name.startswith("declined"):
        assert (report["distance"], split) == (0, whole)
        # A step that was traced as split may still split other batches.
        assert report["notes"][-1]["topic"] == ("split" if name.endswith("run_time") else "declined")
        return
    assert (whole, split) == (BATCH, SLICE)
    assert report["notes"][-1]["topic"] == "split"
    assert max(note.get("batch", 0) for note in report["notes"]) == BATCH
    if name != "remarked_coupled_loss":
        assert report["distance"] < TOLERANCES.get(name, 1e-5)


@pytest.mark.parametrize("keras", KERASES)
def test_a_step_is_split_to_the_same_result_or_declined(keras, subtests):
    for name, report in reports("compare.py", keras, case_names("cases.py", keras)).items():
        with subtests.test(name):
            check(name, report)
