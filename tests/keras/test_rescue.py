"""Real Keras, really out of memory, rescued through safe-train."""

import numpy as np
import pytest

from tests.keras.reports import JOBS
from tests.lab import BOUNDED_CPU, PYTHON

pytestmark = pytest.mark.tensorflow
COSINE = [PYTHON, JOBS / "cosine.py"]
SMALL_POOL = BOUNDED_CPU | {"TF_CPU_BFC_MEM_LIMIT_IN_MB": "50"}


def distance_from_unlimited(lab, *args):
    assert lab.finish(lab.spawn([*COSINE, "unlimited.npy", *args])).code == 0
    return np.abs(np.load(lab.folder / "unlimited.npy") - np.load(lab.folder / "rescued.npy")).max()


def test_with_no_ladder_it_ends_with_the_unlimited_run_s_weights(lab):
    result = lab.run("--", *COSINE, "rescued.npy", env=SMALL_POOL)
    assert result.code == 0
    assert result.each("kind") == ["gpu_oom", "none"]
    assert list(result.each("settings")[1]) == ["micro_batches"]
    assert result.record["effective_batch_kept"]
    assert distance_from_unlimited(lab) < 1e-4


def test_an_oom_in_epoch_3_goes_on_from_epoch_3_in_slices(lab):
    lab.ladder("{resume: keras, ladder: [{micro_batches: 8}]}")
    args = ["--epochs", 5, "--hungry-from", 3]
    result = lab.run("--", *COSINE, "rescued.npy", *args, env=SMALL_POOL)
    assert result.code == 0
    assert result.each("kind") == ["gpu_oom", "none"]
    assert result.out.split()[1::2] == ["1", "2", "3", "4", "5"]
    assert any("from epoch 3 of 5" in remark for remark in result.record["remarks"])
    assert distance_from_unlimited(lab, *args) < 1e-4


def test_a_declined_step_leads_on_to_the_batch_size(lab):
    lab.ladder("ladder: [{micro_batches: 8}, {micro_batches: 16}, {batch_size: 32}]")
    result = lab.run("--", *COSINE, "rescued.npy", "--own-step", "--epochs", 1, env=SMALL_POOL)
    assert result.code == 0
    assert result.each("settings") == [{}, {"micro_batches": 8}, {"batch_size": 32}]
    assert "the model has its own train_step" in result.err
    assert not result.record["effective_batch_kept"]
