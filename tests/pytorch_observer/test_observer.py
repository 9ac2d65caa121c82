"""What the hooks see of a PyTorch job, and that a healthy one does not notice them."""

import json
from pathlib import Path

import pytest

from launcher.inside.safe_train_inside.protocol import VARIABLE, JobConfig, write_job_config
from launcher.run.attempt.environment import INSIDE
from tests.lab import python_of

pytestmark = pytest.mark.slow
JOBS = Path(__file__).with_name("jobs")

IN_PLACE = [["inference_slices", True], ["offload", True], ["recompute", True], ["micro_batches", "double"]]
PLAIN = {"batch": 8, "passes": 1, "examples": 8, "learning_rate": 0.25}
THREE = {"batch": 4, "passes": 3, "examples": 12, "steps": 2}
FACTS = {
    "epochs": PLAIN
    | {"steps": 9, "epochs": 3, "trained": True, "phase": "evaluation", "evaluation_batch": 11}
    | {"batch_statistics": True, "random_layers": True, "framework": "PyTorch"},
    "averaged": THREE | {"averaged": True, "batch_statistics": False, "random_layers": False},
    "summed": THREE | {"averaged": False},
    "weighted": THREE | {"averaged": None},
    "overflow": {"passes": 2, "examples": 16, "averaged": True, "steps": 2},
    "trial_pass": PLAIN,
    "by_hand": PLAIN | {"learning_rate": None},
    "functional_dropout": {"random_layers": True},
    "sequence_first": {"batch": None, "examples": None, "passes": 1},
    "two_optimisers": {"steps": 4},
    "compiled": PLAIN | {"steps": 3},
    "dies_in_setup": {"phase": "setup", "batch": None},
    "dies_in_first_pass": {"phase": "training", "batch": 99, "examples": None, "batch_statistics": True},
    "dies_in_teacher": {"phase": "training"},
    "dies_in_evaluation": {"phase": "evaluation", "evaluation_batch": 99, "steps": 4, "trained": False},
    "dies_behind_transforms": PLAIN | {"phase": "evaluation", "evaluation_batch": 99},
    "dies_after_evaluation": {"phase": "training", "steps": 1, "trained": False},
    "dies_without_no_grad": {"phase": "evaluation", "evaluation_batch": 99},
    "dies_after_training": {"phase": "evaluation", "evaluation_batch": 99, "steps": 5, "trained": True},
    "dies_in_a_handler": {"phase": "training", "steps": 2, "trained": False},
    "dies_in_second_loop": {"phase": "evaluation", "trained": False},
    "dies_with_no_training": {"phase": "evaluation", "evaluation_batch": 99, "steps": 0, "trained": False},
    "hooks_come_off": {"steps": 2},
    "flips_at_every_step": {"steps": 1500},
}
WAYS = [
    "plain",
    "compiled_model",
    "compiled_in_place",
    "compiled_with_a_break",
    "compiled_step",
    "compiled_function",
    "functional",
    "exported",
    "pickled",
    "checkpointed",
    "lazy",
    "forked_workers",
    "spawned_workers",
    "distributed",
]
OLD_WAYS = ["plain", "compiled_model", "scripted", "traced"]  # the newest PyTorch has no TorchScript


def run(lab, job, names, watch=True, environment="torch"):
    job_config = write_job_config(JobConfig(watch=True, in_place=IN_PLACE, events=str(lab.folder / "notes")))
    env = {VARIABLE: job_config, "PYTHONPATH": str(INSIDE)} if watch else {}
    result = lab.finish(
        lab.spawn([python_of(environment), JOBS / job, *names], env=env | {"OMP_NUM_THREADS": "1"})
    )
    assert result.code == 0, result.err
    assert "safe-train" not in result.err
    return result


def events(lab):
    return [json.loads(line) for line in (lab.folder / "notes").read_text().splitlines()]


def test_the_facts_of_each_training_are_true(lab):
    result = run(lab, "trainings.py", FACTS)
    seen, counts = {}, {}
    for name, process, status in map(json.loads, result.out.splitlines()):
        assert status == 0, result.err
        own = [n for n in events(lab) if n["process"] == process and n["topic"] in ("progress", "training")]
        facts = {"steps": 0, "trained": False} | {key: value for event in own for key, value in event.items()}
        seen[name], counts[name] = {key: facts.get(key) for key in FACTS[name]}, len(own)
    assert seen == FACTS
    assert counts["flips_at_every_step"] < 400


@pytest.mark.parametrize(
    ("environment", "ways"), [("torch", WAYS), ("torch-old", OLD_WAYS)], ids=["new", "old"]
)
def test_a_healthy_job_gives_the_same_bits_graphs_and_warnings(lab, environment, ways):
    bare, watched = (run(lab, "healthy.py", ways, on, environment).out.splitlines() for on in (False, True))
    assert len(bare) == len(ways)
    assert watched == bare
    assert len({event["process"] for event in events(lab) if event.get("examples") == 4}) > len(ways) / 2
