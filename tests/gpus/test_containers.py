"""The command that a container's engine is given. The engines are stand-ins that print it."""

import shlex

import pytest

from launcher.command.containers import filled_in, out_of_reach
from tests.lab import PYTHON


@pytest.mark.parametrize(
    ("typed", "cards", "expected"),
    [
        ("docker run -it --gpus all i a --gpus all", "2", "docker run -it --gpus device=2 i a --gpus all"),
        ("docker run -v a:b --gpus=2 i", "1,3", """docker run -v a:b --gpus '"device=1,3"' i"""),
        (
            "sudo docker container run --gpus device={gpus} i",
            "1",
            "sudo docker container run --gpus device=1 i",
        ),
        ("docker run -e NVIDIA_VISIBLE_DEVICES=all i", "1", "docker run -e NVIDIA_VISIBLE_DEVICES=1 i"),
        (
            "podman run --device nvidia.com/gpu=all i",
            "0,2",
            "podman run --device nvidia.com/gpu=0 --device nvidia.com/gpu=2 i",
        ),
        ("docker run --gpus all -e CUDA_VISIBLE_DEVICES i", "1", None),
        ("python -c 'print(f\"{gpus}\")'", "1", None),
        ("sh -c 'echo ${gpus}'", "1", None),
    ],
)
def test_the_cards_are_filled_in(typed, cards, expected):
    assert list(filled_in(shlex.split(typed), cards.split(","), True)) == shlex.split(expected or typed)


@pytest.mark.parametrize(
    ("typed", "script", "advice"),
    [
        ("podman run i", "", "--device nvidia.com/gpu={gpus}"),
        ("docker exec lab python train.py", "", "does not reach"),
        ("docker compose up", "", "does not reach"),
        ("sh run.sh", "docker run --gpus all i", "does not reach"),
        ("singularity exec i.sif python train.py", "", "no --nv"),
    ],
)
def test_a_choice_that_cannot_arrive_is_pointed_out(typed, script, advice):
    assert advice in out_of_reach(typed.split(), script)


def test_each_engine_gets_the_chosen_card(lab):
    lab.cards("4096", "8192")
    lab.write("docker", '#!/bin/sh\necho "$@"').chmod(0o755)
    lab.write("apptainer", "#!/bin/sh\necho $APPTAINERENV_CUDA_VISIBLE_DEVICES").chmod(0o755)
    told = lab.run("--", "./docker", "run", "--gpus", "all", "image")
    assert (told.out, told.each("gpus")) == ("run --gpus device=1 image\n", [["1"]])
    assert "does not reach" not in told.err
    assert "Add `--gpus device={gpus}` after `run`" in lab.run("--", "./docker", "run", "image").err
    assert lab.run("--", "./apptainer", "exec", "--nv", "--cleanenv", "i.sif", "x").out == "1\n"


@pytest.mark.parametrize(
    ("word", "inherited", "expected"),
    [
        ("--tag={gpus}", None, "--tag=2 2"),
        ("--device=cuda:{gpus}", None, "--device=cuda:2 None"),
        ("--device=cuda:{gpus}", "1,2", "--device=cuda:1 1,2"),
    ],
)
def test_the_placeholder_names_the_leased_card(lab, word, inherited, expected):
    lab.cards("4096", "4096", "8192")
    lab.write("train.py", "import os, sys; print(sys.argv[1], os.getenv('CUDA_VISIBLE_DEVICES'))")
    result = lab.run(
        "--", PYTHON, "train.py", word, env={"CUDA_VISIBLE_DEVICES": inherited} if inherited else {}
    )
    assert (result.out.strip(), result.each("gpus")) == (expected, [["2"]])
