import io
import json
import os
import re
import signal
import stat
from contextlib import suppress

import pexpect
import psutil
import pytest

from tests.lab import SAFE_TRAIN, alive, eventually

pytestmark = pytest.mark.slow
HOLDS = "announce('{0}', os.environ['CUDA_VISIBLE_DEVICES']); await_file('{0}-go')"
SAVES_ON_TERM = """
    def save(*_):
        time.sleep(1)
        announce("saved")
        sys.exit(3)

    signal.signal(signal.SIGTERM, save)
    announce("up", os.getpid())
    await_file("never")
"""


def test_without_a_gpu_jobs_run_in_order_one_at_a_time_and_past_a_failure(lab, queue):
    body = """
        log = open("order", "a", buffering=1)
        print("start", sys.argv[1], file=log)
        time.sleep(0.7)
        print("end", sys.argv[1], file=log)
        sys.exit(7 if sys.argv[1] == "b" else 0)
    """
    assert [queue.add(body, args=[name]) for name in "abc"] == [1, 2, 3]
    result = queue("run")
    assert (result.code, result.out) == (1, "")
    assert (lab.folder / "order").read_text() == "".join(f"start {name}\nend {name}\n" for name in "abc")
    assert "2 succeeded, 1 failed." in result.err
    assert [job["exit_code"] for job in queue.jobs()] == [0, 7, 0]
    assert [job["run"] for job in queue.jobs()] == [record["id"] for record in lab.records()]
    again = queue("run")
    assert (again.code, len(lab.records())) == (0, 3)


def test_a_job_keeps_its_folder_environment_options_and_words(lab, queue):
    words = ["a b", "it's", "$HOME\n;", "", "é"]
    lab.write("launcher/__init__.py", "raise SystemExit('the wrong launcher')")
    lab.write("modules/psutil.py", "raise SystemExit('the wrong psutil')")
    lab.write("own.yaml", "ladder: [{batch_size: 5}]")
    queue.add(
        """
        path = os.environ["PYTHONPATH"].split(os.pathsep)[-1]
        print(json.dumps([sys.argv[1:], *map(os.environ.get, ["MINE", "RUNNERS"]), path]))
        sys.exit(OOM if ATTEMPT == 1 else 0)
        """,
        *("--ladder", "own.yaml", "--report", "report.json", "--min-free", "1GiB"),
        args=["--batch-size", 8, *words],
        env={"MINE": "kept", "PYTHONPATH": "later"},
    )
    (lab.folder / "modules").rename(lab.folder / "later")
    result = queue("run", cwd=lab.root, env={"RUNNERS": "own"})
    assert (result.code, result.each("settings")) == (0, [{}, {"batch_size": 5}])
    output = (lab.home / "runs" / result.record["id"] / "output.log").read_text()
    assert json.dumps([["--batch-size", "5", *words], "kept", None, "later"]) in output
    assert (lab.folder / "report.json").exists()
    assert "Attempt 2, with batch_size 5." in queue("list").out


def test_the_environment_is_private_never_shown_and_dropped(lab, queue):
    for code in (0, 1):
        queue.add(f"sys.exit({code})", args=["--token", "hunter2hunter2"], env={"PLAIN": "not-for-show"})
    shown = [queue("run"), queue("list"), queue("list", "--json")]
    assert not any(re.search("hunter2|not-for-show", each.out + each.err) for each in shown)

    def holders():
        files = [path for path in lab.home.rglob("*") if path.is_file()]
        return [path for path in files if re.search(b"hunter2|not-for-show", path.read_bytes())]

    assert holders() == [lab.home / "queue" / "2" / "order.json"]
    assert [stat.S_IMODE(path.stat().st_mode) for path in (*holders(), lab.home / "queue")] == [0o600, 0o700]
    assert queue("clear").code == 0
    assert (holders(), queue.jobs(), len(lab.records())) == ([], [], 2)
    assert queue.add("pass") == 3


def test_waiting_behind_the_queue_costs_neither_wait_nor_place(lab, queue):
    lab.cards("4096", "4096")
    queue.add(HOLDS.format("first"))
    queue.add(HOLDS.format("both"), "--gpus", 2, "--wait", 0)
    queue.add(HOLDS.format("third"), "--wait", 0)
    queue.add(HOLDS.format("third"), "--wait", 0, name="job3.py")
    runner = lab.start("queue", "run")
    # The third is tried only once the second has found that it must wait.
    lab.wait_for("first"), lab.wait_for("third")
    assert (queue.stored(2)["state"], len(lab.records())) == ("queued", 2)
    lab.write("first-go", "")
    queue.await_state(1, "succeeded")
    lab.write("third-go", "")
    assert lab.wait_for("both") == "0,1"
    assert queue.stored(4)["state"] == "queued"
    lab.write("both-go", "")
    assert (lab.finish(runner).code, queue.states()) == (0, ["succeeded"] * 4)


def test_a_crowded_job_may_wait_for_a_card_of_the_queue_beyond_its_wait(lab, queue):
    lab.cards("4096:4000", "4096")
    queue.add(HOLDS.format("roomy"))
    queue.add("sys.exit(OOM if ATTEMPT == 1 else 0)", "--wait", 0, "--min-free", 0)
    runner = lab.start("queue", "run")
    assert lab.wait_for("roomy") == "1"
    eventually(lambda: "another job of the queue holds" in queue.output(2))
    lab.write("roomy-go", "")
    assert lab.finish(runner).code == 0
    assert [(each["kind"], each["gpus"]) for each in queue.record(2)["attempts"]] == [
        ("gpu_busy", ["0"]),
        ("none", ["1"]),
    ]


def test_wait_does_run_out_behind_other_programs(lab, queue):
    lab.cards("4096:4000")
    queue.add("pass", "--wait", "0.2s")
    queue.add("pass", "--gpus", "none")
    assert queue("run").code == 1
    assert [(job["state"], job["exit_code"]) for job in queue.jobs()] == [("failed", 125), ("succeeded", 0)]
    assert "No GPU came free" in queue.jobs()[0]["reason"]


def test_a_runner_in_an_allocation_spreads_jobs_over_the_allotted_cards(lab, queue):
    lab.cards("4096", "4096", "4096")
    queue.add(HOLDS.format("a"), env={"CUDA_VISIBLE_DEVICES": "0"})
    queue.add(HOLDS.format("b"), env={"SLURM_JOB_ID": "1", "CUDA_VISIBLE_DEVICES": "0"})
    lab.start("queue", "run", env={"SLURM_JOB_ID": "2", "CUDA_VISIBLE_DEVICES": "1,2"})
    assert (lab.wait_for("a"), lab.wait_for("b")) == ("1", "2")


def test_cancel_gives_a_running_job_its_grace_and_no_more(lab, queue):
    lab.write("hasty.yaml", "stop_grace: 0.2s")
    queue.add(SAVES_ON_TERM)
    queue.add("announce('ran')")
    deaf = "signal.signal(15, signal.SIG_IGN); announce('deaf', os.getpid()); await_file('never')"
    queue.add(deaf, "--ladder", "hasty.yaml")
    runner = lab.start("queue", "run")
    lab.wait_for("up")
    assert queue("cancel", 2, 1).code == 0
    pid = int(lab.wait_for("deaf"))
    assert queue("cancel", "--all").code == 0
    assert (lab.finish(runner).code, queue.states()) == (0, ["cancelled"] * 3)
    assert ((lab.folder / "saved").exists(), (lab.folder / "ran").exists(), alive(pid)) == (
        True,
        False,
        False,
    )


def test_the_first_ctrl_c_lets_running_jobs_finish(lab, queue):
    queue.add(HOLDS.format("first"))
    queue.add("pass")
    runner = lab.start("queue", "run")
    lab.wait_for("first")
    os.killpg(runner.pid, signal.SIGINT)
    eventually(lambda: b"No further job" in runner.stderr.readline())
    eventually(lambda: len(workers(runner)) == 1)
    lab.write("first-go", "")
    assert (lab.finish(runner).code, queue.states()) == (130, ["succeeded", "queued"])


@pytest.mark.parametrize("signals", [(signal.SIGINT, signal.SIGINT), (signal.SIGTERM,)])
def test_a_second_ctrl_c_or_sigterm_stops_them_with_grace(lab, queue, signals):
    queue.add(SAVES_ON_TERM)
    queue.add("pass")
    runner = lab.start("queue", "run")
    lab.wait_for("up")
    for number in signals:
        os.killpg(runner.pid, number)
        eventually(lambda: re.search(b"No further job|Stopping", runner.stderr.readline()))
    assert (lab.finish(runner).code, queue.states()) == (128 + signals[0], ["interrupted", "queued"])
    assert (lab.folder / "saved").exists()


def test_a_detached_runner_outlives_its_terminal(lab, queue):
    queue.add(HOLDS.format("first"))
    queue.add("pass")
    shell = pexpect.spawn("/bin/sh", ["-c", '"$0" queue run --detach; sleep 600', SAFE_TRAIN], env=lab.env)
    shell.expect(r"pid (\d+)\)", timeout=60)
    lab.adopt(pid := int(shell.match[1]))
    shell.close(force=True)
    lab.write("first-go", "")
    eventually(lambda: not alive(pid))
    assert queue.states() == ["succeeded"] * 2
    assert "2 succeeded." in (lab.home / "queue" / "runner.log").read_text()


@pytest.mark.parametrize("verb", [["run"], ["list", "--watch"]])
def test_a_terminal_gets_a_live_table_in_which_text_stays_text(lab, queue, verb):
    queue.add(HOLDS.format("first"), args=["[/bold]", "\x1b]0;title\x07"])
    if verb != ["run"]:
        lab.start("queue", "run")
    env = lab.env | {"TERM": "xterm"}
    terminal = pexpect.spawn(SAFE_TRAIN, ["queue", *verb], env=env, dimensions=(24, 160), timeout=60)
    lab.adopt(terminal.pid)
    terminal.logfile_read = screen = io.BytesIO()
    terminal.expect(r"STATE[^\n]*\n[^\n]*running[^\n]*\[/bold\]")
    lab.write("first-go", "")
    terminal.expect(r"STATE[^\n]*\n[^\n]*succeeded")
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == 0
    assert b"\x1b]0" not in screen.getvalue()


def test_mistakes_are_refused_at_once(lab, queue):
    lab.write("bad.yaml", "ladder: [{batch_sise: 2}]")
    for args, words in [
        (["add", "--ladder", "bad.yaml", "--", "true"], "bad.yaml:1"),
        (["add"], "No command was given"),
        (["cancel", 9], "no job 9"),
        (["retry"], "or --all"),
        (["run", "--time", "1h"], "Add --slurm"),
    ]:
        result = queue(*args)
        assert (result.code, words in result.err) == (125, True), result.err
    assert queue.jobs() == []
    assert "is not a command here" in queue("add", "--", "pyhton", "train.py").err


def test_a_job_whose_folder_or_ladder_has_gone_fails_alone_and_can_be_retried(lab, queue):
    (lab.folder / "gone").mkdir()
    queue("add", "--", "true", cwd=lab.folder / "gone")
    (lab.folder / "gone").rmdir()
    lab.write("own.yaml", "ladder: [{wait: 1s}]")
    queue.add("pass", "--ladder", "own.yaml")
    queue.add("pass")
    lab.write("own.yaml", "ladder: [")
    assert (queue("run").code, queue.states()) == (1, ["failed", "failed", "succeeded"])
    assert "cannot be entered" in queue.jobs()[0]["reason"]
    assert "own.yaml:" in queue.jobs()[1]["reason"]
    lab.write("own.yaml", "ladder: [{wait: 1s}]")
    refused = queue("retry", 3, 2)
    assert (refused.code, "Add it again" in refused.err) == (125, True)
    assert (queue("run").code, queue.states()) == (0, ["failed", "succeeded", "succeeded"])


def workers(runner):
    found = []
    for child in psutil.Process(runner.pid).children():
        with suppress(psutil.NoSuchProcess):
            found += [child] if "python" in child.name() else []
    return found
