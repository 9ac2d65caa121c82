"""Slices and resumes in real Trainer and Lightning trainings, each held against the plain training."""

import json
from pathlib import Path

import pytest

from tests.lab import python_of

pytestmark = pytest.mark.slow
JOBS = Path(__file__).with_name("jobs")

# The same weights, logged losses and learning rates, from batches of 8 of which the witness sees 8.
SAME = {"same": True, "logs": True, "fidelity": "exact", "largest": 3, "seen": [8, 1]}
COUPLED = {"same": False, "fidelity": "changed", "say": "no sum or mean"}
HEALTHY = {"same": True, "steps": 12, "epochs": 3, "total_epochs": 3, "trained": True}
AGAIN = {"from": None, "steps": 12}


def goes_on(step, steps):
    return {"same": True, "from": step, "steps": steps, "fidelity": "exact"}


TRAINER = {
    "healthy": HEALTHY | {"total_steps": 12},
    "classifier": SAME,
    "counting": {"fidelity": "unverified", "say": "CountingCalls.tally"},
    "accumulating": SAME | {"seen": [8, 3]},
    "tagger": SAME,
    "language_model": SAME | {"largest": 2, "seen": [8, 2]},
    "two_ranks": SAME,
    "dropout": {"fidelity": "equivalent"},
    "contrastive": COUPLED,
    "contrastive_refused": {"same": True, "fidelity": None, "largest": 8, "say": "must be equivalent"},
    "offer": {"fidelity": "equivalent", "most": 8},
    "no_offer": {"refusal": "outside the trainer's own"},
    "deepspeed_config": {"typed": [8, 1, 8, 2], "lowered": [2, 4, 8, 0]},
    "mid_epoch": goes_on(9, 3),
    "at_an_epoch": goes_on(8, 4),
    "resumed_ranks": goes_on(3, 3),
    "half_written": goes_on(6, 6),
    "finished": goes_on(10, 0) | {"total": 10},
    "early_stopping": goes_on(4, 2) | {"total": 6},
    "smaller_batch": {"from": 18, "steps": 6, "total": 24, "rate": pytest.approx(0.1 / 24)},
    "other_training": AGAIN,
    "must_be_exact": AGAIN | {"same": True},
    "stored": goes_on(9, 3),
    "own_state": {"fidelity": "unverified", "say": "Counter.seen"},
}
LIGHTNING = {
    "healthy": HEALTHY,
    **dict.fromkeys(["mean", "sum", "classes", "ignored", "two_ranks"], SAME),
    "accumulating": SAME | {"seen": [8, 3]},
    "half_precision": {"near": True, "fidelity": "exact"},
    "noise": {"fidelity": "equivalent"},
    "dice": COUPLED,
    "batch_norm": {"fidelity": "changed", "largest": 2, "say": "over 2 examples, not 8"},
    "moving": {"fidelity": "changed", "say": "layers.1.centre"},
    "offer": {"fidelity": "changed", "most": 4},
    "no_offer": {"refusal": "a Graph"},
    **dict.fromkeys(["at_an_epoch", "epoch_schedule", "last_batch"], goes_on(8, 4)),
    **dict.fromkeys(["before_validation", "after_validation"], goes_on(8, 4)),
    **dict.fromkeys(["mid_epoch", "in_order"], goes_on(9, 3)),
    "first_epoch": goes_on(2, 10),
    "mid_validation": goes_on(10, 2),
    "resumed_ranks": goes_on(4, 2),
    "best": goes_on(4, 8) | {"best": "epoch=0-step=4.ckpt"},
    "finished": goes_on(12, 0) | {"ends": 1},
    "stopped_early": goes_on(8, 0) | {"ends": 1},
    "smaller_batch": {"from": 8, "steps": 8, "rate": 0.0729, "fidelity": "equivalent"},
    "smaller_mid_epoch": {"from": 9, "steps": 6, "rate": 0.0729},
    "smaller_by_steps": {"from": None, "steps": 24},
    "frozen_later": AGAIN | {"same": True},
    "own_state": {"fidelity": "unverified", "say": "Average.total"},
}


@pytest.mark.parametrize(("job", "cases"), [("with_trainer.py", TRAINER), ("with_lightning.py", LIGHTNING)])
def test_each_case(lab, job, cases):
    result = lab.finish(lab.spawn([python_of("torch"), JOBS / job, *cases], env={"OMP_NUM_THREADS": "1"}))
    assert result.code == 0, result.err
    seen = json.loads((lab.folder / "results.json").read_text())
    wrong = {
        (name, key): seen[name].get(key)
        for name, facts in cases.items()
        for key, wanted in facts.items()
        if not (wanted in seen[name][key] if key in ("say", "refusal") else seen[name].get(key) == wanted)
    }
    assert wrong == {}
