"""The card in the record, and under lease, is the card in use."""

import os
import signal

import psutil
import pytest

from tests.lab import PYTHON, alive, eventually, python_of

pytestmark = pytest.mark.slow
PICKS = "os.environ.update({'CUDA_' + 'VISIBLE_DEVICES': str(len(''))})"  # which no reading can foresee
HIDDEN = {"SIMGPU_HIDE_PIDS": "1"}
NOTICE = "W gpu_device.cc:1850] Skipping registering GPU devices..."


def test_a_pinned_job_waits_for_its_own_card(lab, machine):
    lab.cards("8192:8000", "8192")
    pinned = machine.hold("pinned", body="os.environ['CUDA_VISIBLE_DEVICES'] = '0'; use()")
    assert "GPU 0" in machine.said("pinned")
    assert machine.names("waiting") == [["pinned.py"], []]
    lab.cards("8192:1000", "8192")
    [attempt] = machine.let_go("pinned", pinned).record["attempts"]
    assert (attempt["gpus"], attempt["cards"][0]["room"]) == (["0"], (8192 - 1000) * 2**20)
    assert machine.said("pinned").count("To let safe-train choose") == 1


def test_a_job_that_names_a_later_card_needs_no_other(lab, machine):
    lab.cards("8192:8100", "8192", "8192:8100")
    result = lab.run("--wait", 0, "--", *machine.job("use(int(option('--gpu')))"), "--gpu", 1)
    assert (result.code, result.each("gpus")) == (0, [["1"]])


def test_gpus_none_cannot_keep_a_pinned_job_off_its_card(lab, machine):
    lab.cards("8192")
    result = lab.run("--gpus", "none", "--", *machine.job("os.environ['CUDA_VISIBLE_DEVICES'] = '0'; use()"))
    assert (result.each("gpus"), "--gpus none has no effect" in result.err) == ([["0"]], True)


def test_nvml_alone_corrects_the_lease_and_the_record(lab, machine):
    lab.cards("4096", "8192")
    job = machine.hold("stray", "--no-hooks", body=f"{PICKS}; use(0, 500)")
    machine.hear("stray", "The job has picked GPU 0 by itself, and not GPU 1.")
    assert machine.names() == [["stray.py"], []]
    [attempt] = machine.let_go("stray", job).record["attempts"]
    assert (attempt["gpus"], [card["total"] for card in attempt["cards"]]) == (["0"], [4096 * 2**20])


@pytest.mark.parametrize(
    ("body", "expected"),
    [(f"{PICKS}; use()", "0"), (PICKS, "0"), (f"use(); {PICKS}", "1")],
    ids=["before-cuda", "without-cuda", "too-late"],
)
def test_the_hooks_alone_correct_the_record(lab, machine, body, expected):
    lab.cards("4096", "8192")
    assert lab.run("--", *machine.job(body), env=HIDDEN).each("gpus") == [[expected]]


def test_a_retry_stays_on_the_card_that_the_job_picks(lab, machine):
    lab.cards("4096", "8192")
    lab.ladder("ladder: [{batch_size: halve}]")
    job = machine.job(f"{PICKS}; use(0, 100 * int(option('--batch-size')))")
    result = lab.run("--", *job, "--batch-size", 64)
    assert (result.each("gpus"), result.each("settings")) == ([["0"], ["0"]], [{}, {"batch_size": 32}])


@pytest.mark.tensorflow
def test_real_tensorflow_is_seen_on_its_card_where_nvml_shows_no_process(lab, machine):
    lab.cards("4096", "8192")
    result = lab.run("--", *machine.job(f"import tensorflow as tf; {PICKS}; tf.zeros(9)"), env=HIDDEN)
    assert (result.code, result.each("gpus")) == (0, [["0"]])
    assert [event["used"] for event in result.each("notes")[0] if event["topic"] == "cards"] == [
        [machine.listing()[0]["uuid"][4:].replace("-", "")]
    ]


def test_cards_that_a_training_does_not_use_are_given_back(lab, machine):
    """PyTorch and its steps are real. It has no CUDA here, so the job opens the card by the driver's call."""
    lab.cards("8192", "8192", "8192")
    lab.ladder("ladder: [{wait: 0.1s}]")
    _, script = machine.job(f"""
        if ATTEMPT == 2:
            sys.exit(print(os.getenv("CUDA_VISIBLE_DEVICES")))
        print({NOTICE!r})
        import torch
        net = torch.nn.Linear(2, 2)
        if os.path.exists("parallel"):
            net = torch.nn.DataParallel(net)
        use(0)
        optimiser = torch.optim.SGD(net.parameters())
        while not os.path.exists("job.go"):
            net(torch.ones(4, 2)).sum().backward()
            optimiser.step()
            time.sleep(0.1)
        sys.exit(OOM)
    """)
    job = machine.start("job", "--require-gpu", "--", python_of("torch"), script, env=HIDDEN)
    machine.hear("job", "The job does not use GPU 1, 2, which others may now take.")
    assert machine.names() == [["train.py"], [], []]
    result = machine.let_go("job", job)
    assert (result.each("gpus"), result.out.split()[-1]) == ([["0"], ["0"]], "0,1,2")
    assert (result.code, "NOT USING" in machine.said("job")) == (0, False)


def test_a_job_whose_pid_is_hidden_is_not_taken_for_one_on_the_cpu(lab, machine):
    """Two jobs print the notice. By the time the later is ended for it, the first would have been."""
    lab.cards("8192", "8192")
    options = ["--require-gpu", "--no-hooks"]
    working = machine.hold("working", *options, body=f"use(0, 500); print({NOTICE!r})", env=HIDDEN)
    idle = machine.hold("idle", *options, body=f"print({NOTICE!r})", env=HIDDEN)
    assert lab.finish(idle).each("ended_by") == ["cpu_fallback"]
    assert (machine.let_go("working", working).code, "NOT USING" in machine.said("working")) == (0, False)


def test_tensorflows_notice_does_not_end_a_pytorch_job_that_is_still_loading(lab, machine):
    lab.cards("8192", "8192")
    body = f"print({NOTICE!r}); stay('loading'); use()\nif not ATTEMPT:\n    import torch"
    loading = machine.start("loading", "--require-gpu", "--", *machine.job(body))
    machine.card_of("loading")
    idle = machine.hold("idle", "--require-gpu", body=f"print({NOTICE!r})")
    assert lab.finish(idle).each("ended_by") == ["cpu_fallback"]
    assert machine.let_go("loading", loading).code == 0


def test_a_leftover_monitor_holds_no_card(lab, machine):
    lab.cards("8192")
    lab.ladder("ladder: [{wait: 1s}]\nstop_grace: 3s")
    machine.job("use()")
    lab.write(
        "run.sh", f"(until [ -e job.go ]; do echo 0 MiB; sleep 0.1; done) > gpu.log &\n{PYTHON} train.py"
    )
    first = machine.start("first", "--", "sh", "run.sh")
    machine.hear("first", "The job has finished")
    assert (lab.run("--", "true").each("gpus"), first.poll()) == ([["0"]], None)
    assert machine.let_go("job", first).code == 0


def test_a_leftover_on_the_card_keeps_it(lab, machine):
    lab.cards("8192", "8192")
    lab.ladder("ladder: [{wait: 1s}]\nstop_grace: 1s")
    machine.job("use()\nwhile not os.path.exists('job.go'): announce('job.up'); time.sleep(0.05)")
    lab.write("run.sh", f"{PYTHON} train.py &\nuntil [ -e job.up ]; do sleep 0.1; done")
    first = machine.start("first", "--", "sh", "run.sh")
    machine.hear("first", "The job has finished")
    # This one's leftover began later, so once it has given up its card the first would have too.
    lab.write("idle.sh", "until [ -e job.go ]; do echo > beat; sleep 0.1; done &")
    machine.start("second", "--", "sh", "idle.sh")
    machine.hear("second", "The job has finished")
    eventually(lambda: machine.names() == [["run.sh"], []])
    assert machine.let_go("job", first).code == 0


def kill_with_reaper(launcher):
    def helpers():
        return {" ".join(child.cmdline()): child for child in psutil.Process(launcher.pid).children()}

    eventually(lambda: any("read _ ||" in line for line in helpers()))
    [reaper] = [child for line, child in helpers().items() if "reaper.py" in line]
    os.kill(launcher.pid, signal.SIGSTOP)  # so that neither sees the other die
    reaper.kill()
    launcher.kill()


def test_the_lease_outlasts_a_killed_launcher_and_reaper_until_the_job_is_gone(lab, machine):
    lab.cards("4096")
    lab.ladder("ladder: [{wait: 1s}]\nstop_grace: 5m")
    body = "signal.signal(15, lambda *_: announce('told')); announce('pid', os.getpid())"
    launcher = machine.hold("job", body=body)
    lab.adopt(job := int(lab.wait_for("pid")))
    kill_with_reaper(launcher)
    lab.wait_for("told")
    assert (lab.run("--wait", 0, "--", "true").code, alive(job)) == (125, True)
    machine.let_go("job")
    assert lab.run("--", "true").each("gpus") == [["0"]]


def test_a_job_that_will_not_stop_is_killed_without_them(lab, machine):
    lab.cards("4096")
    lab.ladder("ladder: [{wait: 1s}]\nstop_grace: 0.2s")
    body = "signal.signal(15, signal.SIG_IGN); announce('pid', subprocess.Popen(['sleep', '600']).pid)"
    launcher = machine.hold("job", body=body)
    child = psutil.Process(int(lab.wait_for("pid")))
    lab.adopt(job := child.ppid())
    kill_with_reaper(launcher)
    eventually(lambda: not (alive(job) or alive(child.pid)))
