"""Real pynvml on simulated cards."""

import ctypes.util
import json

import pytest

from tests.lab import eventually

SHOW = ["--", "sh", "-c", 'echo "${CUDA_VISIBLE_DEVICES-unset}"']


def cards_of(lab):
    return json.loads(lab.run("gpus", "--json").out)


CHOICES = {
    "most free memory": (["8192:6000", "8192:1000", "4096"], "1"),
    "idle before more memory": (["24576:14336:100", "8192", "8192"], "1"),
    "load breaks a tie": (["8192:0:80", "8192:10:5", "8192:0:40"], "1"),
    "lost": (["16384:0:0:lost", "4096"], "1"),
    "prohibited": (["16384:0:0:prohibited", "4096"], "1"),
    "unreadable memory goes last": (["16384:0:0:nomeminfo", "4096"], "1"),
    "unreadable memory is still a card": (["4096:4000", "16384:0:0:nomeminfo"], "1"),
}


@pytest.mark.parametrize(("cards", "expected"), CHOICES.values(), ids=CHOICES)
def test_the_child_lands_on_the_right_card(lab, cards, expected):
    lab.cards(*cards)
    result = lab.run(*SHOW)
    assert result.out.strip() == expected
    assert result.each("gpus") == [[expected]]


@pytest.mark.parametrize(
    ("options", "inherited", "expected"),
    [
        ([], "0,1", "1"),
        ([], "0,7,2", "0"),
        (["--gpus", "2"], None, "1,2"),
        (["--gpus", "2"], "2, 0, 1", "2,1"),
        (["--gpus", "all"], "2,0", "2,0"),
        (["--gpus", "none"], None, "-1"),
        ([], "", ""),
    ],
)
def test_an_inherited_list_is_only_narrowed(lab, options, inherited, expected):
    lab.cards("2048", "4096", "8192")
    env = {} if inherited is None else {"CUDA_VISIBLE_DEVICES": inherited}
    assert lab.run(*options, *SHOW, env=env).out.strip() == expected


def test_uuids_keep_their_spelling(lab):
    lab.cards("2048", "4096", "8192")
    first, second, _ = (card["uuid"] for card in cards_of(lab))
    assert lab.run(*SHOW, env={"CUDA_VISIBLE_DEVICES": f"{first},{second[:12]}"}).out.strip() == second[:12]


def test_mig_instances_are_cards(lab):
    lab.cards("8192:3000:0:mig")
    crowded, free = (card["uuid"] for card in cards_of(lab))
    assert free.startswith("MIG-")
    for inherited in (None, f"{crowded},{free}", "MIG-GPU-0a1b/1/0"):
        result = lab.run(*SHOW, env={"CUDA_VISIBLE_DEVICES": inherited} if inherited else {})
        assert result.out.strip() == (inherited if inherited and "/" in inherited else free)


def test_it_says_which_cards_it_hid(lab):
    lab.cards("2048", "4096", "8192")
    assert "Hidden from the job: GPU 0, 1. Use --gpus all" in lab.run(*SHOW).err


def test_torchrun_gets_the_cards_it_asks_for(lab):
    lab.cards("8192", "8192:4000", "8192", "8192", "8192")
    lab.write("torchrun", '#!/bin/sh\necho "$CUDA_VISIBLE_DEVICES"').chmod(0o755)
    assert lab.run("--", "./torchrun", "--nproc-per-node", 4, "train.py").out.strip() == "0,2,3,4"


def test_slurm_allotment_is_used_exactly(lab):
    lab.cards("8192", "8192:8000", "8192")
    assert lab.run(*SHOW, env={"SLURM_JOB_ID": "7", "CUDA_VISIBLE_DEVICES": "1,0"}).out.strip() == "1,0"


def test_it_waits_while_all_are_full(lab):
    lab.cards("8192:8000", "8192:7000", "8192:7500")
    with open(lab.root / "err", "w") as err:
        process = lab.start(*SHOW, stderr=err)
    said = eventually(lambda: "--gpus none" in (text := (lab.root / "err").read_text()) and text)
    assert "Waiting up to 12h" in said
    assert "GPU 1 (Simulated GPU, 1.2 GiB of 8.0 GiB free): needs 1.6 GiB free" in said
    assert process.poll() is None
    lab.cards("8192:8000", "8192:7000", "8192")
    assert lab.finish(process).out.strip() == "2"


@pytest.mark.parametrize(
    ("cards", "options", "message"),
    [
        (["8192:5000"], ["--min-free", "50%", "--wait", "0.3s"], "No GPU came free within 0.3s"),
        (["8192:5000"], ["--min-free", "4GiB", "--wait", "0"], "needs 4.0 GiB free"),
        (["8192"], ["--min-free", "9GiB"], "more than the cards have"),
        (["8192"], ["--gpus", "2"], "needs 2 GPUs"),
        (["8192:0:0:lost"], [], "No GPU is usable"),
        ([], ["--require-gpu"], "because of --require-gpu"),
    ],
)
def test_no_card_means_125_and_no_start(lab, cards, options, message):
    lab.cards(*cards)
    result = lab.run(*options, *SHOW)
    assert (result.code, result.out) == (125, "")
    assert message in result.err


@pytest.mark.skipif(ctypes.util.find_library("nvidia-ml") is not None, reason="this machine has a driver")
def test_without_a_driver_it_says_so_once_and_runs(lab):
    del lab.env["CUDA_VISIBLE_DEVICES"]
    result = lab.run("--", *lab.job("sys.exit(CUDNN if ATTEMPT == 1 else 0)"))
    assert (result.code, result.each("gpus")) == (0, [[], []])
    assert result.err.count("No NVIDIA driver was found. Running on the CPU.") == 1
    assert lab.run(*SHOW).out == "unset\n"
    assert lab.run("--require-gpu", *SHOW).code == 125


def test_mistakes_in_the_environment_are_pointed_out(lab):
    lab.cards("8192")
    result = lab.run(*SHOW, env={"CUDA_VISIBLE_DEVICES": "*", "TF_FORCE_GPU_ALLOW_GROWTH": "1"})
    assert result.out == "*\n"
    assert "CUDA_VISIBLE_DEVICES=* hides every GPU" in result.err
    assert "TensorFlow ignores TF_FORCE_GPU_ALLOW_GROWTH=1" in result.err


def test_the_listing_marks_the_choice_and_the_hidden(lab):
    lab.cards("2048", "4096:1024:5", "8192")
    assert lab.run("gpus", env={"CUDA_VISIBLE_DEVICES": "0,1"}).out.splitlines()[1:] == [
        "GPU 1 (Simulated GPU, 3.0 GiB of 4.0 GiB free, 5% load): a run would take this one",
        "GPU 2 (Simulated GPU, 8.0 GiB of 8.0 GiB free): hidden by CUDA_VISIBLE_DEVICES",
    ]
