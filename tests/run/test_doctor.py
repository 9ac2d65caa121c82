import json
from pathlib import Path

import pytest

from tests.lab import PYTHON, python_of


def doctor(lab, python, **env):
    result = lab.run("doctor", "--json", "--python", python, env=env)
    return result.code, {each["topic"]: (each["level"], each["text"]) for each in json.loads(result.out)}


def test_it_finds_a_lost_card_a_wrong_variable_and_a_wrong_ladder(lab):
    lab.cards("8192:8000", "8192:0:0:lost")
    lab.ladder("ladder: [{memory_fraction: 80}]")
    code, found = doctor(lab, PYTHON, TF_FORCE_GPU_ALLOW_GROWTH="1")
    assert code == 1
    assert found["driver"] == ("ok", "575.57.08, for CUDA up to 12.9")
    assert [found[topic][0] for topic in ("card", "variables", "ladder", "state")] == ["problem"] * 3 + ["ok"]
    assert found["tensorflow"] == ("note", "Not tried, since no card is free.")


def test_a_python_without_tensorflow_is_no_problem(lab):
    result = lab.run("doctor", "--python", python_of("py36"))
    assert result.code == 0
    assert "Not installed in" in result.out


@pytest.mark.tensorflow
@pytest.mark.parametrize("environment", ["main", "tf1"])
def test_it_runs_a_convolution(lab, environment):
    code, found = doctor(lab, PYTHON if environment == "main" else python_of(environment))
    assert code == 0
    assert found["tensorflow"][1].endswith("ran a convolution on the CPU")


@pytest.mark.slow
def test_it_says_why_pytorch_cannot_spill_and_does_not_pass_a_jax_without_cuda(lab):
    code, found = doctor(lab, lab.cuda("8192"), TORCHCUDA_NO_MANAGED="1")
    assert (code, found["pytorch"][0], found["rescue"][0], found["jax"][0]) == (1, "ok", "note", "problem")
    assert "this card's driver cannot lend it main memory" in found["rescue"][1]
    assert "does not use the GPU.\nIt was built without CUDA." in found["jax"][1]


@pytest.mark.tensorflow
def test_it_names_a_mismatched_cudnn(lab):
    lab.cards("8192")
    code, found = doctor(lab, PYTHON, SIMGPU_OLD_CUDNN="1")
    assert code == 1
    assert "Loaded runtime CuDNN library: 8." in found["tensorflow"][1]


@pytest.fixture
def without_cudnn(lab):
    lab.cards("8192")
    folder = lab.root / "libraries"
    folder.mkdir()
    for library in Path(lab.env["LD_LIBRARY_PATH"].split(":")[0]).iterdir():
        if "cudnn" not in library.name:
            (folder / library.name).symlink_to(library)
    lab.env["LD_LIBRARY_PATH"] = str(folder)


@pytest.mark.tensorflow
@pytest.mark.usefixtures("without_cudnn")
def test_it_names_a_missing_cudnn(lab):
    code, found = doctor(lab, PYTHON)
    assert code == 1
    assert "cannot load libcudnn.so.9" in found["tensorflow"][1]


@pytest.mark.tensorflow
@pytest.mark.usefixtures("without_cudnn")
def test_a_real_fall_back_to_the_cpu_is_ended_with_require_gpu(lab):
    job = lab.job("import tensorflow as tf; tf.zeros(1); time.sleep(600)")
    result = lab.run("--require-gpu", "--", *job)
    assert (result.code, result.each("kind"), result.each("ended_by")) == (
        143,
        ["environment"],
        ["cpu_fallback"],
    )
    assert "NOT USING ITS GPU" in result.err
