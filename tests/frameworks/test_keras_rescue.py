"""Real Keras, really out of memory, under the bounded CPU allocator."""

import re

import pytest

from tests.lab import BOUNDED_CPU, JOBS, PYTHON

pytestmark = pytest.mark.tensorflow
CONVNET = [PYTHON, JOBS / "convnet.py"]


@pytest.mark.parametrize("onednn", ["0", "1"], ids=["raises", "may-crash"])
def test_a_batch_rung_rescues_it(lab, onednn):
    lab.ladder("ladder: [{memory_fraction: 0.5}, {batch_size: 32}]")
    env = BOUNDED_CPU | {"TF_ENABLE_ONEDNN_OPTS": onednn}
    result = lab.run("--", *CONVNET, "--batch-size", 256, env=env)
    assert result.code == 0
    assert result.each("kind") == ["gpu_oom", "none"]
    assert result.each("settings") == [{}, {"batch_size": 32}]
    assert result.out == "trained (32, 64, 64, 3)\n"


def test_only_an_input_scale_rung_rescues_it(lab):
    lab.ladder("""
        knobs: {input_scale: {flag: --side, multiple_of: 8}}
        ladder: [{batch_size: 1}, {input_scale: 0.5}]
    """)
    result = lab.run("--", *CONVNET, "--batch-size", 1, "--side", 480, env=BOUNDED_CPU)
    assert result.code == 0
    assert result.each("settings") == [{}, {"input_scale": 0.5}]
    assert result.out == "trained (1, 240, 240, 3)\n"
    assert result.record["fidelity"] == "changed"
    assert "not the experiment that you typed" in result.err


def test_the_demo_is_rescued_in_place_and_proves_the_weights(lab):
    result = lab.run("demo")
    assert result.code == 0
    assert [[each["remedy"] for each in attempt] for attempt in result.each("recoveries")] == [["recompute"]]
    assert result.record["fidelity"] == "exact"
    assert "It is the same model" in result.err
    assert "bounded at 200 MB" in result.err
    assert float(re.search(r"Accuracy.*: ([\d.]+)%", result.out)[1]) > 60
