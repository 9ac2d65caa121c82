"""Resuming a Keras fit: each script in jobs/interrupted.py against a run that never broke off."""

import sys

import pytest

from tests.keras.reports import KERASES, case_names, reports
from tests.lab import ROOT

ALL = [1, 2, 3, 4, 5]
# The epochs that the second attempt trains, what it must say, and whether it ends as an unbroken run does.
EXPECTED = {
    "plain": ([3, 4, 5], "from epoch 3 of 5", True),
    "unbuilt_model": ([3, 4, 5], "from epoch 3 of 5", True),
    "loss_scaling": ([3, 4, 5], "from epoch 3 of 5", True),
    "fine_tuning": ([2, 3], "finished was restored", True),
    "folds": ([2, 1, 2], "finished was restored", True),
    "folds_that_the_script_skips": ([2], "from epoch 2 of 2", True),
    "trials_that_the_script_skips": ([2], "from epoch 2 of 2", True),
    "callbacks_remember": ([4, 5], "from epoch 4 of 9", True),
    "broken_epoch_called_ended": ([3, 4, 5], "from epoch 3 of 5", True),
    "torn_backup": ([3, 4, 5], "from epoch 3 of 5", True),
    "ruined_backups": (ALL, "starts afresh", True),
    "unwritable_folder": (ALL, "could not be written", True),
    "changed_model": (ALL, "other shapes", True),
    "changed_batch_size": ([3, 4, 5], "from epoch 3 of 5", False),
    "changed_data": ([3, 4, 5], "other data", False),
    "own_backup": ([3, 4, 5], "its own BackupAndRestore", False),
}
# With no `resume: keras`: the same three, and the fidelity of each resume. No words means silence.
FOUR = [1, 2, 3, 4]
UNASKED = {
    "unasked_in_order": ([3, 4], "from epoch 3 of 4", True, ["exact"]),
    "unasked_endless_data": ([3, 4], "from epoch 3 of 4", True, ["exact"]),
    "unasked_shuffled": ([3, 4], "another order", False, ["equivalent"]),
    "unasked_shuffled_but_must_be_exact": (FOUR, "starts afresh", True, []),
    "unasked_short_and_shuffled": (FOUR, "", True, []),
    "unasked_and_finished": ([], "finished was restored", True, ["exact"]),
    "unasked_with_a_later_fit": (FOUR, "A later training", False, ["exact", "equivalent"]),
    "unasked_with_a_later_loop": ([], "A later training", True, ["exact", "equivalent"]),
    "unasked_with_another_split": (FOUR, "its data is not the same", True, []),
    "unasked_with_own_callback": ([3, 4], "the callback Slowing", True, ["unverified"]),
    "unasked_with_a_callback_that_keeps_arrays": (FOUR, "Keeping.kept", True, []),
    "unasked_with_a_second_optimizer": (FOUR, "", True, []),
    "unasked_and_too_large": (FOUR, "", True, []),
    "unasked_leaves_the_callers_variables_alone": ([], "finished was restored", True, ["exact"]),
}


@pytest.mark.tensorflow
@pytest.mark.parametrize("keras", KERASES)
def test_a_fit_goes_on_where_it_broke_off(keras, subtests):
    for name, report in reports("interrupted.py", keras, case_names("interrupted.py", keras)).items():
        epochs, words, same, *fidelities = (EXPECTED | UNASKED)[name]
        with subtests.test(name):
            assert report["epochs"][1] == epochs
            assert words in " ".join(report["said"])
            assert words or not report["said"]
            assert not same or report["distance"] < 1e-6
            assert not fidelities or list(dict.fromkeys(report["fidelities"])) == fidelities[0]
            assert set(report["fidelities"]) != {"exact"} or report["distance"] < 1e-6


def test_the_first_format_is_still_read(monkeypatch):
    pytest.importorskip("numpy")
    monkeypatch.setattr(sys, "path", [str(ROOT / "launcher" / "inside"), *sys.path])
    from safe_train_inside.frameworks.keras.backup.store import load

    backup = load(ROOT / "tests" / "fixtures" / "keras-backup-1.npz")
    assert (backup.facts["next_epoch"], backup.facts["finished"]) == (2, True)
    assert [weights.shape for weights in backup.arrays["model"]] == [(3, 1), (1,)]
