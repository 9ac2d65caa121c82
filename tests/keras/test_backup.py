"""Resuming a Keras fit: each script in jobs/interrupted.py against a run that never broke off."""

import sys

import pytest

from tests.keras.reports import KERASES, case_names, reports
from tests.lab import ROOT

ALL, REST = [1, 2, 3, 4, 5], [3, 4, 5]
GOES_ON, FINISHED = "from epoch 3 of 5", "a fit that had finished"
# The epochs that the second attempt trains, and what it must say. No words means silence.
EXPECTED = {
    "plain": (REST, GOES_ON),
    "unbuilt_model": (REST, GOES_ON),
    "loss_scaling": (REST, GOES_ON),
    "fine_tuning": ([2, 3], FINISHED),
    "folds": ([2, 1, 2], FINISHED),
    "folds_that_the_script_skips": ([2], "from epoch 2 of 2"),
    "trials_that_the_script_skips": ([2], "from epoch 2 of 2"),
    "callbacks_remember": ([4, 5], "from epoch 4 of 9"),
    "broken_epoch_called_ended": (REST, GOES_ON),
    "torn_backup": (REST, GOES_ON),
    "backup_of_the_last_release": (REST, GOES_ON),
    "ruined_backups": (ALL, "its backup is damaged"),
    "unwritable_folder": ([2, *REST], "could not be written"),
    "changed_model": (ALL, "`the model` has another value"),
    "changed_regulariser": (ALL, "`the model` has another value"),
    "changed_data": (ALL, "`the data` has another value"),
    "changed_batch_size": (REST, GOES_ON),
    "own_backup": (REST, "its own BackupAndRestore"),
    # With no `resume: keras`.
    "unasked_endless_data": (REST, GOES_ON),
    "unasked_but_must_be_exact": (ALL, ""),
    "unasked_and_short": (ALL, ""),
    "unasked_and_finished": ([], FINISHED),
    "unasked_with_another_split": (ALL, "`the data` has another value"),
    "unasked_with_own_callback": (REST, GOES_ON),
    "unasked_with_a_callback_that_keeps_arrays": (ALL, "Keeping.kept"),
    "unasked_with_a_second_optimizer": (ALL, ""),
    "unasked_and_too_large": (ALL, ""),
    "unasked_leaves_the_callers_variables_alone": ([], FINISHED),
}
ENDS_ELSEWHERE = ("changed_batch_size", "own_backup")


@pytest.mark.tensorflow
@pytest.mark.parametrize("keras", KERASES)
def test_a_fit_goes_on_where_it_broke_off(keras, subtests):
    for name, report in reports("interrupted.py", keras, case_names("interrupted.py", keras)).items():
        epochs, words = EXPECTED[name]
        with subtests.test(name):
            assert report["epochs"][1] == epochs, report
            assert words in " ".join(report["said"])
            assert words or not report["said"]
            assert name in ENDS_ELSEWHERE or report["distance"] < 1e-6
            assert set(report["fidelities"]) == (
                set() if epochs == ALL or name == "own_backup" else {"unverified"}
            )


def test_the_first_format_is_still_read(monkeypatch):
    pytest.importorskip("numpy")
    monkeypatch.setattr(sys, "path", [str(ROOT / "launcher" / "inside"), *sys.path])
    from safe_train_inside.frameworks.keras.backup.store import load

    backup = load(ROOT / "tests" / "fixtures" / "keras-backup-1.npz")
    assert (backup.facts["next_epoch"], backup.facts["finished"]) == (2, True)
    assert [weights.shape for weights in backup.arrays["model"]] == [(3, 1), (1,)]
