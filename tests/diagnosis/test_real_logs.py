"""What real frameworks print when they fail: on a bounded CPU allocator, or on simulated cards."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from launcher.diagnosis.verdict import Circumstances, judge
from tests.diagnosis.samples import scan
from tests.lab import python_of

ROOT = Path(__file__).parents[2]
MIB = 2**20
BOUNDED = {
    "TF_CPU_ALLOCATOR_USE_BFC": "true",
    "TF_CPU_BFC_MEM_LIMIT_IN_MB": "200",
    "CUDA_VISIBLE_DEVICES": "",
}

CONVNET = """
import numpy as np, tensorflow as tf
layers = tf.keras.layers
convolutions = [layers.Conv2D(32, 3, padding="same", activation="relu") for _ in range(2)]
model = tf.keras.Sequential([layers.InputLayer((64, 64, 3)), *convolutions, layers.GlobalAveragePooling2D()])
model.compile("sgd", "mse")
model.fit(np.zeros((256, 64, 64, 3), "float32"), np.zeros((256, 32), "float32"), batch_size=256)
"""
POOLING = "import tensorflow as tf; tf.nn.max_pool2d(tf.zeros((1, 8, 8, 3)), 2, 2, 'VALID').numpy()"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the environments and cards are Linux's")


def diagnose(*command, **variables):
    """The scanner and the verdict. No line after the first fatal one may clear the suspicion."""
    environment = {**os.environ, "PYTHONUNBUFFERED": "1", "TF_CPP_MIN_LOG_LEVEL": "0", **variables}
    job = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    scanner = scan()
    for line in job.stdout.splitlines(keepends=True):
        suspected = scanner.suspicion
        scanner.feed(line)
        assert scanner.suspicion or not suspected, line
    assert scanner.suspicion, job.stdout.decode(errors="replace")
    return scanner, judge(scanner.finish(), Circumstances(job.returncode))


def assert_convnet_oom(verdict):
    figures = verdict.figures
    assert verdict.kind == "gpu_oom"
    assert (figures.shape, figures.requested, figures.limit) == ((256, 64, 64, 32), 128 * MIB, 200 * MIB)
    assert 72 * MIB < figures.in_use <= 200 * MIB


@pytest.fixture
def convnet(tmp_path):
    script = tmp_path / "convnet.py"
    script.write_text(CONVNET, encoding="utf-8")
    return script


@pytest.mark.tensorflow
def test_tensorflow_2_raises_without_onednn_and_may_crash_with_it(convnet):
    def run(onednn):
        return diagnose(sys.executable, convnet, TF_ENABLE_ONEDNN_OPTS=onednn, **BOUNDED)[1]

    with ThreadPoolExecutor() as pool:  # Each spends ten seconds waiting for memory.
        raised, crashed = pool.map(run, "01")
    assert_convnet_oom(raised)
    assert_convnet_oom(crashed)
    assert raised.figures.in_keras is True
    assert crashed.figures.in_keras is not False


@pytest.mark.tensorflow
def test_tensorflow_1(convnet):
    _, verdict = diagnose(python_of("tf1"), convnet, **BOUNDED)
    assert_convnet_oom(verdict)
    assert verdict.figures.in_keras is True


@pytest.mark.tensorflow
@pytest.mark.parametrize(
    ("card", "variables", "expected"),
    [
        ("4096", {"TF_FORCE_GPU_ALLOW_GROWTH": "true", "SIMGPU_OLD_CUDNN": "1"}, "environment"),
        ("4096:4050", {}, "gpu_busy"),
    ],
)
def test_tensorflow_on_a_simulated_card(card, variables, expected):
    simgpu = ROOT / "tests" / "simgpu" / "simgpu"
    scanner, verdict = diagnose(
        simgpu, card, "--", sys.executable, "-c", POOLING, CUDA_VISIBLE_DEVICES="0", **variables
    )
    assert verdict.kind == expected
    assert scanner.cpu_fallback is None
    if expected != "gpu_busy":
        assert 2048 * MIB < verdict.figures.pool < 4096 * MIB


@pytest.mark.slow
def test_jax_on_the_cpu():
    script = "import jax.numpy as jnp; jnp.ones((1 << 26, 1 << 26)).block_until_ready()"
    _, verdict = diagnose(python_of("torch"), "-c", script, JAX_PLATFORMS="cpu")
    assert (verdict.kind, verdict.figures.requested, verdict.figures.in_keras) == ("host_oom", 1 << 54, False)
