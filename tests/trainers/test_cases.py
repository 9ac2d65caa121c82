"""Slices and resumes in real Trainer and Lightning trainings, each held against the plain training."""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
JOBS = Path(__file__).with_name("jobs")
NO_CUDA_YET = {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}  # a process that has started CUDA cannot fork

# The same weights, logged losses and learning rates. The step sees each example once.
SAME = {"same": True, "logs": True, "fidelity": "unverified", "examples": 1, "remedies": ["micro_batches"]}
HEALTHY = {"same": True, "steps": 12, "total_steps": 12, "epochs": 3, "total_epochs": 3, "trained": True}
AGAIN = {"from": None, "steps": 12}


def goes_on(step, steps):
    return {"same": True, "from": step, "steps": steps, "fidelity": "unverified"}


TRAINER = {
    "healthy": HEALTHY,
    "classifier": SAME | {"largest": 3, "seen": [8, 3]},
    "tagger": SAME,
    "language_model": SAME | {"largest": 1, "seen": [8, 2]},
    "two_ranks": SAME,
    "refused": {"same": True, "fidelity": None, "largest": 8, "say": "in slices, a loss"},
    "no_offer": {"refusal": "outside the forward and backward pass"},
    "deepspeed_config": {"typed": [8, 1, 8, 2], "lowered": [2, 4, 8, 0]},
    "resumed_ranks": goes_on(3, 3),
    "half_written": goes_on(6, 6),
    "finished": goes_on(10, 0) | {"total": 10},
    "early_stopping": goes_on(4, 2) | {"total": 6},
    "smaller_batch": {"from": 18, "steps": 6, "total": 24, "rate": pytest.approx(0.1 / 24)},
    "other_trial": AGAIN,
    "must_be_equivalent": AGAIN | {"same": True},
    "stored": goes_on(9, 3),
}
LIGHTNING = {
    "healthy": HEALTHY,
    "mean": SAME | {"largest": 4, "seen": [8, 1]},
    **dict.fromkeys(["sum", "constant", "length", "masked", "features", "classes", "two_ranks"], SAME),
    "empty_slices": SAME | {"largest": 1},
    "whole": {"same": True, "largest": 8, "say": "fails on a part of its batch"},
    "accumulating": SAME | {"seen": [8, 3]},
    "half_precision": {"near": True, "largest": 3},
    "batch_norm": {"fidelity": "changed", "largest": 2, "say": "in 4 slices, so batch norm"},
    "offer": {"fidelity": "changed", "most": 4, "error": "OutOfMemoryError"},
    "no_offer": {"refusal": "a Graph"},
    **dict.fromkeys(["at_an_epoch", "last_batch", "before_validation"], goes_on(8, 4)),
    "mid_epoch": goes_on(9, 3),
    "first_epoch": goes_on(2, 10),
    "mid_validation": goes_on(10, 2),
    "resumed_ranks": goes_on(4, 2),
    "best": goes_on(4, 8) | {"best": "epoch=0-step=4.ckpt"},
    "stopped_early": goes_on(8, 0) | {"ends": 1},
    "smaller_mid_epoch": {"from": 9, "steps": 6, "rate": 0.0729},
    "smaller_by_steps": {"from": None, "steps": 24},
    **dict.fromkeys(["frozen_later", "little_work", "other_trial"], AGAIN | {"same": True}),
}


@pytest.mark.parametrize(("job", "cases"), [("with_trainer.py", TRAINER), ("with_lightning.py", LIGHTNING)])
def test_each_case(lab, job, cases):
    result = lab.finish(lab.spawn([lab.cuda("1000"), JOBS / job, *cases], env=NO_CUDA_YET))
    assert result.code == 0, result.err[-5000:]
    seen = json.loads((lab.folder / "results.json").read_text())
    wrong = {
        (name, key): seen[name].get(key)
        for name, facts in cases.items()
        for key, wanted in facts.items()
        if not (wanted in seen[name][key] if key in ("say", "refusal") else seen[name].get(key) == wanted)
    }
    assert not wrong, f"{wrong}"
