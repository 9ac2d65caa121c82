import os
import shutil
import signal
import subprocess
import sys
import tempfile

import pytest

from tests.lab import PYTHON, SAFE_TRAIN, alive, eventually, require

pytestmark = pytest.mark.slow
HOLDS = "announce(sys.argv[1] + '.card', os.environ['CUDA_VISIBLE_DEVICES']); await_file(sys.argv[1] + '.go')"
# Everything is loaded before the user changes, since that user may not be able to read this Python.
AS_NOBODY = """
    import os, sys
    import psutil
    from launcher.gpus.choice import Need
    from launcher.gpus.request import Request
    from launcher.gpus.reservation import Reservation, Terms

    reservation = Reservation(Request(1), Terms(0, False, False), {})
    os.setgid(65534)
    os.setuid(65534)
    reservation.acquire(Need(), print, print)
    print(reservation.cards[0].id, flush=True)
    sys.stdin.read()
"""


def hold(lab, name, *options, **popen):
    return lab.start(*options, "--", PYTHON, "train.py", name, **popen)


@pytest.fixture(autouse=True)
def _script(lab):
    lab.job(HOLDS)
    lab.ladder("ladder: [{wait: 1s}]")


def test_eight_launchers_at_once_with_two_state_folders_run_four_at_a_time(lab):
    lab.cards(*["4096"] * 4)
    homes = [{"SAFE_TRAIN_HOME": str(lab.root / f"state-{n % 2}")} for n in range(8)]
    launchers = [hold(lab, n, env=home) for n, home in enumerate(homes)]
    first_words = [launcher.stderr.readline() for launcher in launchers]
    assert sum(b"Waiting" in words for words in first_words) == 4
    done = set()
    for _ in range(2):
        eventually(lambda: len(list(lab.folder.glob("*.card"))) >= len(done) + 4)  # noqa: B023
        running = set(lab.folder.glob("*.card")) - done
        assert sorted(path.read_text() for path in running) == ["0", "1", "2", "3"]
        done |= running
        for path in running:
            path.with_suffix(".go").touch()
    assert [lab.finish(launcher).code for launcher in launchers] == [0] * 8


def test_two_users_keep_off_each_others_card(lab):
    require(sys.platform == "linux", "Linux")
    if os.getuid():
        pytest.skip("only root can be a second user")
    with tempfile.TemporaryDirectory() as cards:
        lab.cards("4096", "4096")
        shutil.copy(lab.root / "cards" / "cards", cards)
        for path in (cards, f"{cards}/cards"):
            os.chmod(path, 0o777)
        lab.env["SIMGPU_DIR"] = cards
        hold(lab, "ours", umask=0)
        assert lab.wait_for("ours.card") == "0"
        other = lab.spawn([PYTHON, lab.write("other.py", AS_NOBODY)], stdin=subprocess.PIPE)
        assert other.stdout.readline() == b"1\n", other.stderr.read()
        refused = lab.run("--wait", 0, "--", "true")
        assert (refused.code, f"pid {other.pid}, nobody" in refused.err) == (125, True)
        other.kill()
        other.wait()
        assert lab.run("--wait", 0, "--", "true").each("gpus") == [["1"]]


def test_share_takes_a_held_card_and_leaves_it_held(lab):
    lab.cards("4096")
    hold(lab, "first")
    lab.wait_for("first.card")
    assert lab.run("--share", "--", "true").each("gpus") == [["0"]]
    refused = lab.run("--wait", 0, "--", "true")
    assert (refused.code, "--share" in refused.err) == (125, True)


def test_nested_launchers_share_their_parents_card_but_not_with_each_other(lab):
    lab.cards("4096")
    script = '"$0" --wait 0 -- "$1" train.py inner & until [ -e inner.card ]; do sleep 0.1; done; '
    script += '"$0" --wait 0 -- true; echo $?; touch inner.go; wait $!'
    result = lab.run("--", "sh", "-c", script, SAFE_TRAIN, PYTHON)
    assert (result.code, result.out, lab.wait_for("inner.card")) == (0, "125\n", "0")


def test_a_killed_launchers_lease_lasts_until_its_job_is_gone(lab):
    lab.cards("4096")
    lab.ladder("ladder: [{wait: 1s}]\nstop_grace: 5m")
    body = "signal.signal(15, lambda *_: announce('told')); announce('up', os.getpid()); await_file('go')"
    launcher = lab.start("--", *lab.job(body, "slow.py"))
    lab.adopt(job := int(lab.wait_for("up")))
    os.kill(launcher.pid, signal.SIGKILL)
    lab.wait_for("told")
    refused = lab.run("--wait", 0, "--", "true")
    assert (refused.code, "No GPU came free" in refused.err, alive(job)) == (125, True, True)
    following = hold(lab, "next")
    assert b"Waiting" in following.stderr.readline()
    lab.write("go", "")
    assert (lab.wait_for("next.card"), alive(job)) == ("0", False)


def test_a_queue_keeps_off_a_card_that_a_launcher_holds(lab, queue):
    lab.cards("4096", "4096")
    hold(lab, "outside")
    assert lab.wait_for("outside.card") == "0"
    for _ in range(2):
        queue.add("pass", "--wait", 0)
    assert (queue("run").code, [job["gpus"] for job in queue.jobs()]) == (0, [["1"], ["1"]])
