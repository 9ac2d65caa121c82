"""Dependencies, priorities, and the verbs that steer a running queue."""

import json
import signal

import pytest

from launcher.run.attempt.log import CAP
from tests.lab import PYTHON, eventually

pytestmark = pytest.mark.slow
HOLDS = "announce(sys.argv[1], os.environ['CUDA_VISIBLE_DEVICES']); await_file(sys.argv[1] + '-go')"
NOTES = "print(sys.argv[1], file=open('order', 'a')); sys.exit(sys.argv[1] == 'bad')"


def order(lab):
    return (lab.folder / "order").read_text().split()


def test_a_failed_dependency_holds_a_job_until_a_changed_retry_succeeds(lab, queue):
    queue.add(NOTES, "--name", "train", args=["bad"], name="job.py")
    queue.add(NOTES, "--after", "train", "--priority", 9, args=["eval"], name="job.py")
    queue.add(NOTES, "--priority", 1, args=["urgent"], name="job.py")
    result = queue("run")
    why = "It waits for job 1, which failed."
    assert (result.code, order(lab), f"Job 2 cannot start. {why}" in result.err) == (
        1,
        ["urgent", "bad"],
        True,
    )
    assert all(why in each.out for each in (queue("list"), lab.run("show", 2), lab.run("report")))
    assert queue("wait", 2).code == 1
    assert "wait for itself" in queue("retry", 1, "--after", 2).err
    assert "goes after --" in queue("retry", 1, "python", "job.py").err
    assert queue("retry", "train", "--report", "new.json", "--", PYTHON, "job.py", "good").code == 0
    assert (queue("run").code, order(lab)[2:], queue("wait").code) == (0, ["good", "eval"], 0)
    assert json.loads((lab.folder / "new.json").read_text())["command"] == queue.jobs()[0]["command"]
    assert not list(lab.home.glob("queue/*/order*"))


def test_a_runner_that_stays_takes_later_jobs_except_in_a_pause(lab, queue):
    command = lab.job(NOTES)
    assert "No runner is alive" in queue("add", "--", *command, "first").err
    runner = lab.start("queue", "run", "--stay")
    assert queue("wait", 1).code == 0
    assert queue("pause").code == 0
    eventually(lambda: b"paused" in runner.stderr.readline())
    said = queue("add", "--", *command, "early").err
    assert (f"A runner is alive (pid {runner.pid})" in said, "paused" in said) == (True, True)
    queue("add", "--priority", 1, "--", *command, "late")
    assert (queue("resume").code, queue("wait").code, order(lab)) == (0, 0, ["first", "late", "early"])
    runner.kill()
    runner.wait()
    assert "No runner is alive" in queue("list").out


def test_a_pause_sends_back_a_job_that_waits_for_a_card(lab, queue):
    lab.cards("4096:4000")
    queue.add("pass")
    runner = lab.start("queue", "run")
    queue.await_state(1, "waiting")
    queue("pause")
    queue.await_state(1, "queued")
    lab.cards("4096")
    queue("resume")
    assert (lab.finish(runner).code, queue.states(), len(lab.records())) == (0, ["succeeded"], 1)


def test_max_gpus_caps_the_cards_and_a_cpu_job_goes_past(lab, queue):
    lab.cards(*["4096"] * 4)
    command = lab.job(HOLDS)
    queue("add", "--gpus", 3, "--", *command, "huge")
    queue("add", "--grid", "x=a,b,c", "--", *command, "{x}")
    queue.add("pass", "--gpus", "none")
    runner = lab.start("queue", "run", "--max-gpus", 2)
    # The last job is tried only once the one before it has found that it must wait.
    queue.await_state(5, "succeeded")
    assert queue.states() == ["failed", "running", "running", "queued", "succeeded"]
    assert "--max-gpus 2" in queue.stored(1)["reason"]
    lab.write("a-go", "")
    lab.wait_for("c")
    assert queue("cancel", "1-9").code == 0
    assert (lab.finish(runner).code, queue.states()[1:4]) == (1, ["succeeded", "cancelled", "cancelled"])


def test_a_neighbours_two_card_job_does_not_wait_for_the_whole_queue(lab, queue):
    lab.cards("4096", "4096")
    command = lab.job(HOLDS)
    queue("add", "--grid", "x=a,b,c,d,e,f", "--", *command, "{x}")
    lab.start("queue", "run")
    lab.wait_for("a"), lab.wait_for("b")
    neighbour = lab.start(
        "--gpus", 2, "--", *command, "theirs", env={"SAFE_TRAIN_HOME": str(lab.root / "other")}
    )
    eventually(lambda: b"Waiting" in neighbour.stderr.readline())
    for name in "abcdef":
        lab.write(f"{name}-go", "")
    assert (lab.wait_for("theirs"), queue.stored(6)["state"]) == ("0,1", "queued")


def test_what_a_job_leaves_running_holds_neither_its_place_nor_its_dependants(lab, queue):
    lab.write("run.sh", "(until [ -e over ]; do echo 'GPU 0: 0 MiB'; sleep 0.2; done) > gpu.log &")
    lab.ladder("stop_grace: 2s")
    queue("add", "--", "sh", "run.sh")
    queue.add("pass", "--after", 1)
    runner = lab.start("queue", "run")
    queue.await_state(2, "succeeded")
    queue.adopt_workers()
    assert (runner.wait(60), queue("wait").code) == (0, 0)
    lab.write("over", "")
    queue.await_state(1, "succeeded")


def test_a_jobs_output_has_the_cap_of_a_log(lab, queue):
    queue.add(
        "print('first'); [os.write(1, b'step 1 loss 0.5\\n' * 2**16) for _ in range(130)]; print('last')"
    )
    assert queue("run").code == 0
    output = queue.output(1)
    start, _, end = output.partition(" bytes of output are left out here]\n")
    assert (len(output) <= CAP, "first\n" in start, "last\nsafe-train: Finished" in end) == (True, True, True)
    left_out = int(start.rpartition(" ")[2].replace(",", ""))
    assert 0 < len(output) + left_out - 130 * 2**20 < 1000


def test_a_running_job_shows_its_progress_without_its_secrets(lab, queue):
    body = """
        for epoch in (1, 2, 3):
            print(f"Epoch {epoch}/5000")
        print("\\x1b[1mloss 0.9\\rloss 0.25\\x1b[0m", sys.argv[2], os.environ["HF_TOKEN"], end="")
        await_file("go")
    """
    queue.add(body, "--name", "fit", args=["--token", "hunter2hunter2"], env={"HF_TOKEN": "swordfish9"})
    runner = lab.start("queue", "run")
    eventually(lambda: "swordfish9" in queue.output(1))
    for shown in (queue("list"), lab.run("runs"), lab.run("show", "fit")):
        assert "epoch 3/5000, about " in shown.out
        assert "loss 0.25 *** ***" in shown.out
    assert queue.jobs()[0]["progress"]["total_epochs"] == 5000
    runner.send_signal(signal.SIGTERM)
    lab.finish(runner)


def test_a_number_means_a_job_even_after_it_is_cleared(lab, queue):
    queue("add", "--name", "say-{x}", "--grid", "x=a,b", "--", "echo", "{x}")
    following = lab.start("logs", "--follow", 2)
    assert b"has no run" in following.stderr.readline()
    queue("run")
    assert lab.finish(following).out == "b\n"
    lab.run("--run-id", "1-2-77", "--", "echo", "other")
    assert [lab.run("logs", word).out for word in (1, "say-b")] == ["a\n", "b\n"]
    assert "no job 77" in lab.run("show", 77).err
    for typed, offered in [
        ("show s", ["say-a", "say-b"]),
        ("logs 1", ["1", "1-2-77"]),
        ("queue cancel say-a", ["say-a"]),
        ("queue add --ladder vis", ["vision"]),
    ]:
        env = {"_SAFE_TRAIN_COMPLETE": "complete_bash", "COMP_WORDS": f"safe-train {typed}"}
        assert lab.run(env=env | {"COMP_CWORD": str(len(typed.split()))}).out.split() == offered
    queue("clear")
    assert [lab.run("logs", word).out for word in (2, "say-a")] == ["b\n", "a\n"]


def test_a_mistake_is_named_with_its_verbs_help_and_adds_nothing(lab, queue):
    for typed, words in [
        ("queue add python train.py", "Is -- missing"),
        ("queue add python train.py --lr 0.1", "Is -- missing"),
        ("submit python train.py", "See safe-train submit --help"),
        (
            "queue add --priority high -- true",
            "--priority: Give a whole number. See safe-train queue add",
        ),
        ("queue run -- true", "runs no command"),
        ("queue add --after 7 -- true", "no job 7"),
        ("queue add --grid lr=1,2 -- true", "has no {lr}"),
        ("queue add --grid l=default,lost --ladder {l} -- true", "lost"),
    ]:
        result = lab.run(*typed.split())
        assert (result.code, words in result.err) == (125, True), result.err
    assert queue.jobs() == []
