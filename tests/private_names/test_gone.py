"""A release that lacks a private name costs a feature, and never the job."""

import json
from pathlib import Path

import pytest

from tests.lab import python_of
from tests.private_names.listed import INSIDE, LISTED

JOB = Path(__file__).with_name("without.py")
# These are looked up only for a rung, so the job is given that rung.
FRACTION = {"memory_fraction": 0.9}
RUNGS = {"FRACTION": FRACTION, "CONFIG": FRACTION, "FUNCTIONAL": {"recompute": True}}
# Nothing is declined for these. They serve an older release, or the job loses nothing while it is healthy.
QUIET = {"WITHIN_TENSORFLOW", "OLD_BATCHES", "GRAPH_OPTIMIZER", "OLD_COMPILER", "OLD_PATHLIB"}
QUIET |= {"LAYERS", "PREDICTIONS", "PASSES", "VERSION", "SAVED", "RECORDING", "SCRIPT"}


def environment_for(name):
    if name.startswith("tensorflow.python.keras"):
        return "tf1"
    return "main" if name.startswith(("tensorflow", "keras")) else "torch"


@pytest.mark.slow
@pytest.mark.tensorflow
@pytest.mark.parametrize("environment", sorted({*map(environment_for, LISTED)}))
def test_a_healthy_job_gives_its_bare_result_and_what_is_declined_is_said(lab, environment):
    names = {name: RUNGS.get(LISTED[name], {}) for name in LISTED if environment_for(name) == environment}
    python = lab.cuda("1000") if environment == "torch" else python_of(environment)
    lab.write("names.json", json.dumps(names))
    result = lab.run("--", python, JOB, INSIDE, env={"PYTORCH_NVML_BASED_CUDA_CHECK": "1"})
    assert (result.code, result.each("kind")) == (0, ["none"]), result.err[-5000:]
    assert json.loads((lab.folder / "same.json").read_text()) == dict.fromkeys(names, True)
    assert result.record["fidelity"] == "exact"
    said = " ".join(result.record["remarks"])
    assert "is not available" in result.err or not said
    silent = {name for name in names if f"`{name.partition(':')[2]}" not in said}
    assert not {LISTED[name] for name in silent} - QUIET, said
