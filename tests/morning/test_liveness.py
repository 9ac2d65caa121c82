import json
import os
import socket

import pytest

from launcher.record import liveness
from launcher.record.liveness import is_live
from tests.lab import alive, eventually
from tests.morning.records import DAY, HOUR, make_run, shelve


def running(home, written=0, **fields):
    run = make_run(**{"kinds": [None], "began": 2 * DAY} | fields)
    shelve(home, run, written)
    return run


@pytest.fixture
def squeue(lab, monkeypatch):
    """Stands in for squeue with a line of shell, and counts its calls in the file that it returns."""

    def install(line):
        lab.write("bin/squeue", f"#!/bin/sh\necho >>'{lab.folder}/calls'\n{line}\n").chmod(0o755)
        return lab.folder / "calls"

    lab.env["PATH"] = f"{lab.folder / 'bin'}{os.pathsep}{os.environ['PATH']}"
    monkeypatch.setenv("PATH", lab.env["PATH"])
    monkeypatch.setattr(liveness, "_listing", liveness._Listing())
    return install


def test_a_launcher_here_is_live_until_it_dies_even_if_nobody_reaps_it(lab, home):
    process = lab.spawn(["sleep", 600])
    run = running(home, host=socket.gethostname(), pid=process.pid)
    assert is_live(run)
    process.kill()
    eventually(lambda: not alive(process.pid))
    assert not is_live(run)
    process.communicate()
    assert not is_live(run)


def test_a_recycled_process_id_is_not_the_launcher(home):
    assert not is_live(running(home, written=DAY, host=socket.gethostname(), pid=os.getpid()))


def test_a_launcher_elsewhere_is_live_while_it_writes(home):
    assert is_live(running(home, written=150))
    assert not is_live(running(home, written=600))
    assert not is_live(running(home, status="failed"))


@pytest.mark.parametrize(
    ("answer", "pid", "live"),
    [
        ("echo 7 PENDING 0:00", 0, True),
        ("echo 7 RUNNING 2:00:00", 0, True),
        ("echo 7 PENDING 0:00", 5, True),
        ("echo 7 RUNNING 0:03", 5, True),
        ("echo 7 RUNNING 1-00:00:03", 5, False),
        ("echo 7 CANCELLED 0:00", 0, False),
        ("echo 77 PENDING 0:00", 0, False),
        ("exit 1", 5, True),
    ],
)
def test_slurm_is_asked_about_a_job_without_a_launcher(home, squeue, answer, pid, live):
    squeue(answer)
    assert is_live(running(home, written=HOUR, slurm_job="7", pid=pid)) is live


def test_a_job_submitted_after_slurms_last_answer_is_asked_about_again(home, squeue):
    squeue("echo 7 PENDING 0:00")
    assert is_live(running(home, slurm_job="7", pid=0))
    squeue("echo 8 PENDING 0:00")
    assert is_live(running(home, slurm_job="8", pid=0))


def test_a_listing_asks_slurm_once_for_all_its_jobs(lab, squeue):
    calls = squeue("echo 1 PENDING 0:00; echo 2 PENDING 0:00")
    for job in "1234":
        running(lab.home, written=HOUR, run_id=job, kinds=[], slurm_job=job, pid=0)
    outcomes = {run["id"]: run["outcome"] for run in json.loads(lab.run("runs", "--json").out)}
    assert outcomes == {"1": "waiting", "2": "waiting", "3": "interrupted", "4": "interrupted"}
    assert calls.read_text() == "\n"
