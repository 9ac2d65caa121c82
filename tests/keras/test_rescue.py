"""Real Keras, really out of memory, rescued through safe-train, and held against its run with no limit."""

import json

import numpy as np
import pytest

from tests.keras.reports import JOBS, KERASES
from tests.lab import BOUNDED_CPU, PYTHON, ROOT

pytestmark = [pytest.mark.tensorflow, pytest.mark.timeout(1500)]
POOL = 30
RECOMPUTE, SLICES, PIECES = "recompute", "micro_batches", "inference_slices"
# Each case of jobs/hungry.py, and the remedy that must be chosen for it.
EXACT = {
    "keras-3": {
        "u_net_with_dice": RECOMPUTE,
        "gan": RECOMPUTE,
        "search_with_a_general_handler": RECOMPUTE,
        "recurrent_layer_whose_python_is_counted": SLICES,
        "six_folds": "free_models",
        "late_long_batch_after_a_changed_value": RECOMPUTE,
        "validation_with_dice": PIECES,
        "predictions_that_fill_the_card": PIECES,
        "direct_call": PIECES,
    },
    "tf.keras-2": {
        "vae": RECOMPUTE,
        "hand_written_loop": RECOMPUTE,
        "mirrored_with_batch_norm": RECOMPUTE,
        "predictions_that_fill_the_card": PIECES,
        "evaluate_and_predict": PIECES,
    },
}
INEXACT = {
    "batch_norm_far_too_large": ("changed", "batch normalisation sees fewer"),
    "late_with_seeded_noise": ("equivalent", "drew other numbers"),
    "late_with_no_warning": ("unverified", "may have been done twice"),
}


def pool(megabytes):
    return BOUNDED_CPU | {"TF_CPU_BFC_MEM_LIMIT_IN_MB": str(megabytes), "TF_CPP_MIN_LOG_LEVEL": "2"}


def rescued(lab, names, keras="keras-3"):
    command = [PYTHON, JOBS / "hungry.py", lab.folder, *names]
    bare = lab.spawn(command, env=pool(2000) | KERASES[keras])
    errors = bare.communicate()[1]
    assert bare.returncode == 0, errors[-3000:]
    process = lab.start("--", *command, env=pool(POOL) | KERASES[keras])
    given = process.communicate()  # each failure idles for 10 s, which adds up to more than `finish` allows
    assert process.returncode == 0, given[1][-3000:].decode(errors="replace")
    reports = {report["case"]: report for report in map(json.loads, given[0].splitlines())}
    assert list(reports) == list(names)
    return lab.records()[-1], reports


def recoveries(report):
    assert not [event for event in report["events"] if event["topic"] == "trouble"]
    return [event for event in report["events"] if event.get("in_place")]


@pytest.mark.parametrize("keras", KERASES)
def test_with_no_ladder_and_no_restart_it_ends_with_the_unlimited_weights(lab, keras, subtests):
    record, reports = rescued(lab, EXACT[keras], keras)
    for name, report in reports.items():
        with subtests.test(name):
            assert report["peak"] >= POOL * 4 / 3
            assert recoveries(report)[-1]["remedy"] == EXACT[keras][name]
            assert report["distance"] < 1e-4
    assert (len(record["attempts"]), record["fidelity"]) == (1, "exact")


def test_a_rescue_that_is_not_exact_says_so_and_a_script_gets_the_errors_that_it_catches(lab, subtests):
    record, reports = rescued(lab, ["caught_by_the_script", *INEXACT], "tf.keras-2")
    caught = reports.pop("caught_by_the_script")
    assert (caught["distance"], recoveries(caught)) == (1, [])
    for name, report in reports.items():
        with subtests.test(name):
            last = recoveries(report)[-1]
            assert last["fidelity"] == INEXACT[name][0]
            assert INEXACT[name][1] in last["say"]
    assert (len(record["attempts"]), record["fidelity"]) == (1, "changed")


def test_an_eager_loop_restarts_once_with_the_same_weights(lab):
    record, reports = rescued(lab, ["eager_loop"], "tf.keras-2")
    assert [attempt["settings"] for attempt in record["attempts"]] == [{}, {RECOMPUTE: True}]
    assert record["fidelity"] == "exact"
    assert reports["eager_loop"]["peak"] >= POOL * 4 / 3
    assert reports["eager_loop"]["distance"] < 1e-4


COSINE = [PYTHON, JOBS / "cosine.py"]


def test_without_hooks_a_restart_goes_on_from_the_failed_epoch_in_slices(lab):
    lab.ladder("{hooks: false, resume: keras, ladder: [{micro_batches: 8}]}")
    args = ["--epochs", 5, "--hungry-from", 3]
    result = lab.run("--", *COSINE, "rescued.npy", *args, env=pool(50))
    assert result.code == 0
    assert result.each("kind") == ["gpu_oom", "none"]
    assert result.out.split()[1::2] == ["1", "2", "3", "4", "5"]
    assert any("from epoch 3 of 5" in remark for remark in result.record["remarks"])
    assert lab.finish(lab.spawn([*COSINE, "unlimited.npy", *args])).code == 0
    assert np.abs(np.load(lab.folder / "unlimited.npy") - np.load(lab.folder / "rescued.npy")).max() < 1e-4


def test_slices_that_cannot_apply_cost_no_attempt(lab):
    lab.ladder("ladder: [{micro_batches: 8}, {micro_batches: 16}, {batch_size: 32}]")
    result = lab.run("--", *COSINE, "rescued.npy", "--eager", "--epochs", 1, env=pool(50))
    assert result.code == 0
    assert result.each("settings") == [{}, {"batch_size": 32}]
    assert result.record["fidelity"] == "changed"
    assert "runs eagerly, outside any tf.function" in result.err


@pytest.mark.parametrize("remedy", [{RECOMPUTE: True}, {SLICES: 2}], ids=[RECOMPUTE, SLICES])
def test_a_rewritten_step_that_does_not_fit_waits_for_memory_once(lab, remedy):
    env = pool(38) | {"PYTHONPATH": str(ROOT / "launcher" / "inside"), "TF_CPP_MIN_LOG_LEVEL": "1"}
    result = lab.finish(lab.spawn([PYTHON, JOBS / "too_wide.py", json.dumps(remedy)], env=env))
    assert "step_in_less_memory" in result.err
    assert result.err.count("ran out of memory trying") == 1
