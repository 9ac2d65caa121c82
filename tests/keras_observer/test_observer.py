"""What the observer sees of Keras, TensorFlow and JAX, and that it changes no bit of a healthy job."""

import json
from pathlib import Path

import pytest

from launcher.inside.safe_train_inside.protocol import VARIABLE, JobConfig, write_job_config
from tests.lab import PYTHON, ROOT, python_of

JOB = Path(__file__).parent / "jobs" / "watched.py"
PLAIN = {"batch_statistics": False, "random_layers": False}
SEEN = {
    "arrays": {
        "framework": "Keras",
        "trained": True,
        "steps": 6,
        "epochs": 2,
        "total_epochs": 2,
        "batch": 8,
        "examples": 8,
        "learning_rate": 0.05,
        "batch_statistics": True,
        "random_layers": True,
        "evaluation_batch": 12,
    },
    "dataset_and_schedule": dict(
        PLAIN, steps=16, total_steps=16, epochs=4, total_epochs=4, examples=6, learning_rate=0.02
    ),
    "generator": dict(PLAIN, steps=4, total_steps=4, examples=5, trained=True),
    "seeded_noise_and_a_short_batch": {"steps": 9, "examples": 10},
    "lazy_data": {"steps": 2},
    "accumulation": {"steps": 3, "total_steps": 3, "batch": 4, "passes": 2, "examples": 8, "averaged": True},
    "on_batch": {"phase": "training", "steps": 3, "examples": 7, "evaluation_batch": 24, "trained": False},
    "dies_in_validation": {"phase": "evaluation", "steps": 3, "epochs": 0, "trained": False},
    "eager_tape": {
        "phase": "evaluation",
        "steps": 3,
        "batch": 12,
        "passes": 2,
        "examples": 24,
        "learning_rate": 0.01,
        "random_layers": True,
        "evaluation_batch": 9,
    },
    "traced_tape": {
        "phase": "training",
        "steps": 3,
        "examples": 24,
        "learning_rate": 0.01,
        "batch_statistics": True,
        "evaluation_batch": 9,
    },
    "session": {
        "framework": "TensorFlow",
        "phase": "evaluation",
        "steps": 4,
        "examples": 6,
        "learning_rate": 0.03,
        "random_layers": True,
        "evaluation_batch": 24,
    },
}


def bare_and_watched(lab, command, env):
    events = lab.root / "events"
    job_config = JobConfig(watch=True, events=str(events), backup=str(lab.root / "backups"))
    hooks = {VARIABLE: write_job_config(job_config), "PYTHONPATH": str(ROOT / "launcher" / "inside")}
    results = [lab.finish(lab.spawn(command, env | more)) for more in ({}, hooks)]
    assert [result.code for result in results] == [0, 0], results[1].err
    assert "safe-train" not in results[1].err
    assert "AutoGraph could not" not in results[1].err
    sent = events.read_text().splitlines() if events.exists() else []
    return results[0].out, results[1].out, [json.loads(line) for line in sent]


@pytest.mark.tensorflow
@pytest.mark.parametrize(("library", "cases"), [("keras-3", 11), ("tf-keras", 10), ("tf1", 6)])
def test_the_observer_sees_the_training_and_changes_no_bit(lab, subtests, library, cases):
    python = python_of("tf1") if library == "tf1" else PYTHON
    env = {"TF_USE_LEGACY_KERAS": str(int(library == "tf-keras"))}
    *outputs, events = bare_and_watched(lab, [python, JOB], env)
    bare, watched = ([json.loads(line) for line in out.splitlines()] for out in outputs)
    assert len(watched) == cases
    for alone, report in zip(bare, watched, strict=True):
        with subtests.test(report["case"]):
            assert report["bits"] == alone["bits"]
            expected = SEEN[report["case"]]
            assert {name: report["seen"].get(name) for name in expected} == expected
    phases = [event.get("phase") for event in events if event["topic"] == "progress"]
    assert list(dict.fromkeys(phases))[:3] == ["setup", "training", "evaluation"]


@pytest.mark.slow
def test_jax_computes_the_same_bits(lab):
    script = """
        import jax
        weights = jax.random.normal(jax.random.key(0), (4, 4))
        step = jax.jit(lambda w: w - 0.1 * jax.grad(lambda w: jax.numpy.tanh(w @ w).sum())(w))
        print(step(step(weights)).tobytes().hex())
    """
    bare, watched, _ = bare_and_watched(lab, [python_of("torch"), lab.write("job.py", script)], {})
    assert watched == bare
    assert len(bare) > 100
