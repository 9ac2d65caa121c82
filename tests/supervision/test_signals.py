import os
import signal
import time

import pytest

from tests.lab import SAFE_TRAIN, alive, eventually

COUNTS = """
    got = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda number, _: got.append(number))
    announce("ready")
    while not got:
        time.sleep(0.01)
    time.sleep(1)  # as long as a checkpoint takes, and for a second signal to come
    print(got)
    sys.exit(OOM if ATTEMPT == 1 else 0)
"""
BATCH = ["--batch-size", 8]


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to-launcher", "to-group"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_arrives_once_leaves_time_and_is_never_retried(lab, send, number):
    process = lab.start("--", *lab.job(COUNTS), *BATCH)
    lab.wait_for("ready")
    send(process.pid, number)
    result = lab.finish(process)
    assert result.out == f"[{int(number)}]\n"
    assert (result.code, result.record["status"], len(result.record["attempts"])) == (1, "interrupted", 1)


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGUSR2])
def test_user_signals_are_forwarded(lab, number):
    process = lab.start("--", *lab.job(COUNTS.replace("OOM if ATTEMPT == 1 else 0", "")))
    lab.wait_for("ready")
    process.send_signal(number)
    result = lab.finish(process)
    assert (result.out, result.record["status"]) == (f"[{int(number)}]\n", "succeeded")


def test_a_job_deaf_to_sigterm_is_killed_after_stop_grace(lab):
    lab.ladder("stop_grace: 0.3s")
    job = lab.job("signal.signal(signal.SIGTERM, signal.SIG_IGN); announce('ready'); time.sleep(600)")
    process = lab.start("--", *job)
    lab.wait_for("ready")
    process.terminate()
    assert lab.finish(process).code == 137


@pytest.mark.parametrize(("send", "number"), [(os.kill, 15), (os.killpg, 15), (os.killpg, 2)])
def test_a_script_that_outlives_its_wrapper_gets_one_signal_too(lab, send, number):
    wrapper = lab.job("subprocess.Popen(sys.argv[1:]); time.sleep(600)", "wrapper.py")
    process = lab.start("--", *wrapper, *lab.job(COUNTS))
    lab.wait_for("ready")
    send(process.pid, number)
    assert lab.finish(process).out == f"[{number}]\n"


def test_a_signal_ends_the_wait_for_a_card(lab):
    lab.cards("8192:8000")
    process = lab.start("--", "touch", "ran")
    eventually(lab.records)
    process.terminate()
    result = lab.finish(process)
    assert (result.code, result.record["status"], result.record["attempts"]) == (143, "interrupted", [])


def test_nohup_holds_for_the_job(lab):
    job = lab.job("announce('ready'); await_file('go'); sys.exit(OOM if ATTEMPT == 1 else 0)")
    process = lab.spawn(["nohup", SAFE_TRAIN, "--", *job, *BATCH])
    lab.wait_for("ready")
    os.killpg(process.pid, signal.SIGHUP)
    lab.write("go", "")
    assert lab.finish(process).each("kind") == ["gpu_oom", "none"]


def test_without_nohup_a_hangup_ends_the_job_as_it_would_bare(lab):
    process = lab.start("--", *lab.job("announce('ready'); time.sleep(600)"))
    lab.wait_for("ready")
    process.send_signal(signal.SIGHUP)
    result = lab.finish(process)
    assert (result.code, result.record["status"]) == (129, "interrupted")


def test_an_unfinished_run_goes_on_from_its_rung(lab):
    job = lab.job("""
        if ATTEMPT == 2:
            announce("ready")
            time.sleep(600)
        sys.exit(OOM if option("--batch-size") == "8" else 0)
    """)
    command = ["--run-id", "night-1", "--max-attempts", 2, "--", *job, *BATCH]
    process = lab.start(*command)
    lab.wait_for("ready")
    process.kill()
    lab.finish(process)
    result = lab.run(*command)
    assert result.each("kind") == ["gpu_oom", "none", "none"]
    assert result.each("settings") == [{}, {"batch_size": 4}, {"batch_size": 4}]


@pytest.mark.parametrize(
    "then", ["", "time.sleep(600)", "os.write(1, b'x' * 20_000_000)"], ids=["finished", "running", "held-up"]
)
def test_ctrl_c_gets_through_while_nobody_reads_the_output(lab, then):
    job = lab.job(f"os.write(1, b'x' * 200_000); announce('pid', os.getpid()); {then}")  # fills our stdout
    process = lab.start("--", *job)
    pid = int(lab.wait_for("pid"))
    if not then:
        eventually(lambda: not alive(pid))
    eventually(lambda: process.send_signal(signal.SIGINT) or time.sleep(0.3) or process.poll() is not None)
    assert lab.records()[0]["status"] != "running"
