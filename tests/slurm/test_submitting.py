"""What needs no cluster."""

import json
import os
import shutil
import subprocess
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from launcher.batch.slurm.policy import Policy, Stoppage, decide
from launcher.batch.slurm.script import quote
from launcher.batch.slurm.ticket import Ticket, read_ticket
from launcher.system.slurm import JobState, parse_state, tells_of_scancel
from tests.lab import ROOT

pytestmark = pytest.mark.slow

RUNNING = JobState(running=True, ended=False, timed_out=False, preempted=False, restarts=0, seconds_left=50)
ENDING = replace(RUNNING, running=False)


@pytest.mark.parametrize(
    ("stop", "requeue"),
    [
        (Stoppage(RUNNING, 0, progress=True, near_limit=True), True),
        (Stoppage(None, 0, progress=True, near_limit=True), True),
        (Stoppage(RUNNING, 20, progress=True, near_limit=True), False),
        (Stoppage(RUNNING, 0, progress=False, near_limit=True, warned=True), False),
        (Stoppage(ENDING, 0, progress=True, near_limit=True), False),  # scancel while the job was saving
        (Stoppage(RUNNING, 0, progress=True), False),  # somebody's `kill`
        (Stoppage(None, 0, progress=True), False),
        (Stoppage(replace(RUNNING, preempted=True), 0, progress=False), True),  # in its grace time
        (Stoppage(replace(ENDING, preempted=True), 0, progress=True, cancelled=True), False),
    ],
)
def test_what_is_requeued(stop, requeue):
    assert decide(stop, Policy()).requeue is requeue


@pytest.mark.parametrize(
    ("clock", "seconds"),
    [("0:05", 5), ("2:00:00", 7200), ("1-00:01:00", 86460), ("INVALID", 0), ("UNLIMITED", None)],
)
def test_time_left(clock, seconds):
    rows = [("8", "RUNNING", "None", "9:99", "0", "N/A"), ("7", "RUNNING", "None", clock, "0", "N/A")]
    listing = "\n".join("".join(cell.ljust(32) for cell in row) for row in rows)
    assert parse_state(listing, "7") == replace(RUNNING, seconds_left=seconds)


@pytest.mark.parametrize(
    ("job", "cause", "cancelled"),
    [
        ("7", "", True),
        ("7", "DUE to SIGNAL Terminated ", True),
        ("77", "DUE to SIGNAL Terminated ", False),
        ("7", "DUE TO PREEMPTION ", False),
        ("7", "DUE TO TIME LIMIT ", False),
        ("7", "DUE TO JOB REQUEUE ", False),
    ],
)
def test_the_cancel_line_before_and_since_25_05(job, cause, cancelled):
    line = f"slurmstepd: error: *** JOB {job} ON node3 CANCELLED AT 2026-03-01T02:00:00 {cause}***\n"
    assert tells_of_scancel(line, "7") is cancelled


@settings(deadline=None, max_examples=50)
@given(st.lists(st.binary(max_size=12).map(lambda data: data.replace(b"\0", b"'")), min_size=1))
def test_any_bytes_reach_the_command_on_one_line(words):
    line = " ".join(quote(os.fsdecode(word)) for word in words)
    assert line.isprintable()
    assert subprocess.check_output(["bash", "-c", f"printf '%s\\0' {line}"]).split(b"\0")[:-1] == words


@pytest.mark.parametrize(
    ("args", "gres"),
    [
        (["--", "true"], ["--gres=gpu:1"]),
        (["--gpus", 3, "--", "true"], ["--gres=gpu:3"]),
        (["--gpus", "none", "--", "true"], []),
        (["--sbatch=--gres=gpu:a100:2", "--", "true"], ["--gres=gpu:a100:2"]),
        (["--sbatch=--gres=tmp:10G", "--", "true"], ["--gres=gpu:1,tmp:10G"]),
        (["--", "torchrun", "--nproc-per-node", 4, "train.py"], ["--gres=gpu:4"]),
    ],
)
def test_gpus_are_asked_for(lab, args, gres):
    result = lab.run("submit", "--dry-run", *args)
    assert [word for word in result.out.split() if word.startswith("--gres")] == gres


def test_dry_run_shows_the_script_without_secrets_and_leaves_nothing(lab):
    options = ["--require-gpu", "--min-free", "50%", "--max-attempts", 3, "--time", "8h"]
    result = lab.run("submit", "--dry-run", *options, "--", "python", "train.py", "--token", "hunter2hunter2")
    for words in (
        "--time=480",
        "#!/bin/bash",
        "--min-free=50% --require-gpu --max-attempts=3",
        "--token '***'",
    ):
        assert words in result.out
    assert (result.code, lab.home.exists()) == (0, False)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--time", "soon"], "--time: `soon`"),
        (["--mem", "50%"], "--mem: `50%`"),
        (["--gpus", "all"], "a number of GPUs"),
        (["--sbatch", "other.sh"], "not one option"),
        (["--sbatch=--account lab"], "not one option"),
        (["--sbatch=--array=1-3"], "share one run"),
        ([], "sbatch cannot be run"),
    ],
)
def test_mistakes_are_refused(lab, args, words):
    result = lab.run("submit", *args, "--", "/bin/true", env={"PATH": str(lab.folder)})
    assert (result.code, words in result.err, result.record) == (125, True, None)


def test_of_one_command_run_for_many_seeds_each_goes_on_with_its_own_run(lab):
    command = lab.job(
        "'SLURM_RESTART_COUNT' in os.environ or (announce(os.environ['SEED']), await_file('never'))"
    )
    job = {"SLURM_JOB_ID": "7", "PATH": str(lab.folder)}
    for seed in "ab":
        launcher = lab.start("--report", f"{seed}.json", "--", *command, env=job | {"SEED": seed})
        lab.wait_for(seed)
        launcher.terminate()
        launcher.wait()
    first = {seed: json.loads((lab.folder / f"{seed}.json").read_text())["id"] for seed in "ab"}
    for seed, other in [("c", {}), ("b", {"SLURM_JOB_ID": "8"}), ("b", {}), ("a", {})]:
        again = {"SEED": seed, "SLURM_RESTART_COUNT": "1", "SLURMD_NODENAME": "next", **other}
        assert lab.run("--report", "again.json", "--", *command, env=job | again).code == 0
        record = json.loads((lab.folder / "again.json").read_text())
        goes_on = seed in first and not other
        assert (record["id"] == first.get(seed), len(record["attempts"])) == (goes_on, 1 + goes_on)


def test_the_first_ticket_format_is_still_read(lab, monkeypatch):
    shutil.copytree(ROOT / "tests" / "fixtures" / "queue-1", lab.home)
    monkeypatch.setenv("SAFE_TRAIN_HOME", str(lab.home))
    assert read_ticket("20261224-180000-a1b2c3") == Ticket(requeues=5, resumes=True)
