"""A hang after an error is ended. Anything else is left alone."""

import signal
import subprocess

import pytest

from launcher.model.ladder import Limits
from launcher.run.attempt.watchdog import Ending, Observation, Watchdog
from tests.lab import alive, python_of

pytestmark = pytest.mark.slow

LADDER = "hang_grace: 0.4s\nstop_grace: 1s\nladder: [{env: {LEAN: 1}}]\n"


def first_attempt(lab, body):
    indented = "\n".join(f"    {line}" for line in body.split("; "))
    return lab.job(f"if ATTEMPT == 1:\n{indented}")


@pytest.mark.parametrize(
    "hang",
    [
        "time.sleep(600)",
        "signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(600)",
        "signal.signal(signal.SIGTERM, lambda *_: sys.exit(0)); time.sleep(600)",
    ],
    ids=["plain", "deaf", "exits-0-when-told"],
)
def test_a_hang_after_an_error_goes_down_the_ladder(lab, hang):
    lab.ladder(LADDER)
    job = first_attempt(lab, f"print('Epoch 1/9'); print(CUDNN, file=sys.stderr); {hang}")
    result = lab.run("--", *job)
    assert (result.code, result.each("kind")) == (0, ["gpu_init", "none"])
    assert result.each("ended_by") == ["hang", None]


def test_a_job_that_had_to_be_ended_never_exits_0(lab):
    lab.ladder("hang_grace: 0.2s\nladder: []")
    job = lab.job("signal.signal(signal.SIGTERM, lambda *_: sys.exit(0)); print(CUDNN); time.sleep(600)")
    result = lab.run("--", *job)
    assert (result.code, result.record["status"]) == (1, "failed")


SOCKET = "import socket; ours, theirs = socket.socketpair()"
WORK = {
    "computing": ("pass", "sum(range(999))"),
    "writing": ("file = open('data', 'wb', 0)", "file.write(b'x')"),
    "connected": (f"{SOCKET}; file = open('data', 'wb', 0)", "file.write(b'x')"),
    "appending": ("pass", "open('data', 'ab', 0).write(b'x')"),
}


def outlasts_a_hung_job(lab, start, work, *options):
    """The clock is a second job, which hangs later and has twice the grace."""
    lab.ladder(LADDER)
    lab.write("hung.yaml", "hang_grace: 0.8s\nladder: []")
    body = f"{start}\nannounce('started')\nwhile not os.path.exists('enough'):\n    {work}"
    process = lab.start(*options, "--", *lab.job(body))
    lab.wait_for("started")
    hung = lab.run(
        "--ladder",
        "hung.yaml",
        "--gpus",
        "none",
        "--",
        *lab.job("print(CUDNN); await_file('never')", "hung.py"),
    )
    assert hung.each("ended_by") == ["hang"]
    lab.write("enough", "")
    return lab.finish(process).code == 0 and [each["ended_by"] for each in lab.records()[0]["attempts"]] == [
        None
    ]


@pytest.mark.parametrize(("start", "work"), WORK.values(), ids=WORK)
def test_a_job_at_work_after_an_error_is_left_alone(lab, start, work):
    assert outlasts_a_hung_job(lab, f"{start}; print(OOM)", work, "--no-hooks")


@pytest.mark.parametrize(
    "start",
    ["pass", "print(CUDNN); print('Epoch 2/9 - loss: 0.3')"],
    ids=["no-error", "recovered"],
)
def test_an_idle_job_with_no_open_error_is_left_alone(lab, start):
    assert outlasts_a_hung_job(lab, start, "time.sleep(0.05)")


def test_polling_on_a_socket_is_not_work(lab):
    lab.ladder(LADDER)
    # It counts its own polls, so a slow machine only gives the watchdog longer. A busy job would get 12 s.
    poll = "for _ in range(110): os.write(ours.fileno(), b'?') and time.sleep(0.1)"
    result = lab.run("--", *first_attempt(lab, f"{SOCKET}; print(CUDNN); {poll}"))
    assert result.each("ended_by") == ["hang", None]


def test_a_busy_gpu_counts_as_work():
    watchdog = Watchdog(Limits(hang_grace=60))
    endings = [watchdog.observe(Observation(60, busy=True, suspicious=True)) for _ in range(30)]
    assert endings == [None] * 29 + [Ending.HANG]


REFUSAL = (
    "2026-01-01 10:00:00.0: W bfc_allocator.cc:485] "
    "Allocator (GPU_0_bfc) ran out of memory trying to allocate 1.00MiB"
)


@pytest.mark.parametrize(("options", "ending"), [([], "hang"), (["--no-hooks"], None)])
def test_a_step_that_is_refused_again_and_again_is_ended(lab, options, ending):
    """Only the hooks can tell it from a script that skips its batches in silence."""
    lab.ladder(LADDER.replace("0.4s", "0.1s"))
    refusals = f"for _ in range({3000 if ending else 250}): print({REFUSAL!r}) or time.sleep(0.02)"
    assert lab.run(*options, "--", *first_attempt(lab, refusals)).each("ended_by")[0] == ending


@pytest.mark.parametrize(
    ("each", "refusals"),
    [
        (Observation(10, refused=True), 181),
        (Observation(10, refused=True, working=True), None),
        (Observation(60, refused=True), None),
    ],
    ids=["nothing-else", "between-steps", "now-and-then"],
)
def test_only_an_unbroken_series_of_refusals_ends_a_job(each, refusals):
    watchdog = Watchdog(Limits(hang_grace=60))
    assert next((count for count in range(1, 999) if watchdog.observe(each)), None) == refusals


def test_a_card_under_load_keeps_an_idle_process_alive(lab):
    lab.cards("8192:0:95")
    assert outlasts_a_hung_job(lab, "print(CUDNN)", "time.sleep(0.05)")


def test_a_spinning_hang_is_ended_in_the_end(lab):
    lab.ladder(LADDER.replace("0.4s", "0.1s"))
    assert lab.run("--", *first_attempt(lab, "print(CUDNN); while True: pass")).each("ended_by")[0] == "hang"


@pytest.mark.parametrize("end", ["raise RuntimeError(OOM)", "print(OOM); sys.exit(1)"])
def test_a_failed_process_that_a_thread_keeps_alive_is_ended(lab, end):
    lab.ladder(LADDER)
    job = first_attempt(
        lab, f"import threading; threading.Thread(target=time.sleep, args=[600]).start(); {end}"
    )
    assert lab.run("--", *job).each("ended_by") == ["hang", None]


def test_a_slow_reader_is_not_the_jobs_silence(lab):
    lab.ladder(LADDER + "stall_timeout: 1s")
    process = lab.start(
        "--", *lab.job("announce('started'); sys.stdout.write('step 1 loss 0.5\\n' * 500_000)")
    )
    lab.wait_for("started")
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(2.5)
    result = lab.finish(process)
    assert (result.each("ended_by"), len(result.out)) == ([None], 8_000_000)


def test_stall_timeout_ends_silence_and_blames_no_handled_error(lab):
    lab.ladder(LADDER + "stall_timeout: 1s")
    result = lab.run("--", *lab.job("print(OOM); print('Epoch 2/9 - loss: 0.3'); time.sleep(600)"))
    assert (result.code, result.each("kind"), result.each("ended_by")) == (143, ["other"], ["stall"])


@pytest.mark.parametrize(
    "body", ["while True: print('step', time.sleep(0.05))", "sys.exit(OOM)"], ids=["running", "waiting"]
)
def test_the_deadline_ends_the_whole_run(lab, body):
    lab.ladder("deadline: 2s\nladder: [{wait: 1h}]")
    result = lab.run("--", *lab.job(body))
    assert result.code != 0
    assert (result.record["status"], len(result.record["attempts"])) == ("failed", 1)
    assert "deadline" in result.record["reason"]


@pytest.mark.parametrize(
    "after", ["pass", "while True: print('trial failed, next', time.sleep(0.05))"], ids=["exits-0", "goes-on"]
)
def test_stop_on_signature_catches_a_swallowed_error(lab, after):
    lab.ladder(LADDER + "stop_on_signature: true")
    result = lab.run("--", *first_attempt(lab, f"print(OOM); {after}"))
    assert (result.code, result.each("kind")) == (0, ["gpu_oom", "none"])


FALLBACK = "W gpu_device.cc:1850] Cannot dlopen some GPU libraries.\\nSkipping registering GPU devices..."


@pytest.mark.parametrize(("options", "code"), [([], 0), (["--require-gpu"], 1)])
def test_a_fall_back_to_the_cpu_is_said_loudly(lab, options, code):
    lab.cards("8192")
    result = lab.run(*options, "--", *lab.job(f"print('{FALLBACK}')"))
    assert (result.code, result.err.count("NOT USING ITS GPU")) == (code, 1)


def test_a_sigkill_from_elsewhere_is_not_taken_for_memory(lab):
    job = lab.job("os.kill(os.getpid(), signal.SIGKILL)")
    result = lab.run("--", *job, "--batch-size", 8)
    assert (result.code, result.each("kind")) == (128 + signal.SIGKILL, ["other"])


def test_real_torchrun_where_one_rank_fails_and_the_other_blocks(lab):
    """The failed rank lives on, as one does whose exit waits for a collective, so torchrun never ends."""
    # Longer than the pauses in torchrun's polling and heartbeats, which must not pass for work.
    lab.ladder("hang_grace: 7s\nstop_grace: 5s")
    _, script = lab.job("""
        import traceback, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        announce("pid-%d-%d" % (ATTEMPT, dist.get_rank()), os.getpid())
        dist.barrier()
        if dist.get_rank() == 1 and int(option("--batch-size")) > 4:
            try:
                raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
            except RuntimeError:
                traceback.print_exc()
                time.sleep(180)
                announce("taken-for-busy")  # a busy job would get 210 s
                time.sleep(600)
        dist.barrier()
        dist.destroy_process_group()
    """)
    torchrun = [python_of("torch").replace("/python", "/torchrun"), "--standalone", "--local-addr=127.0.0.1"]
    result = lab.run("--", *torchrun, "--nproc-per-node", 2, script, "--batch-size", 8)
    assert (result.code, result.each("kind")) == (0, ["gpu_oom", "none"])
    assert result.each("ended_by") == ["hang", None]
    assert not (lab.folder / "taken-for-busy").exists()
    assert not any(alive(int(lab.wait_for(f"pid-1-{rank}"))) for rank in (0, 1))


def test_the_trial_after_one_that_died_is_left_alone(lab):
    lab.ladder(LADDER.replace("0.4s", "2s"))
    lab.write("hung.yaml", "hang_grace: 3s\nladder: []")
    python, _ = lab.job("raise RuntimeError(OOM)", "first.py")
    lab.job("announce('started'); await_file('enough'); announce('finished')", "second.py")
    process = lab.start("--max-attempts", 1, "--", "sh", "-c", f"{python} first.py; {python} second.py")
    lab.wait_for("started")
    lab.run("--ladder", "hung.yaml", "--", *lab.job("print(CUDNN); await_file('never')"))
    lab.write("enough", "")
    lab.finish(process)
    assert (lab.folder / "finished").exists()


@pytest.mark.parametrize(
    "caught",
    [
        "try:\n    raise MemoryError\nexcept MemoryError:\n    __import__('traceback').print_exc()",
        "send('Raised', place='train.py, line 1', handler='train.py, line 2')",
    ],
    ids=["printed", "silent"],
)
def test_a_job_that_caught_its_error_gets_the_long_grace(lab, caught):
    """The short grace would end it in its first nap."""
    lab.ladder("hang_grace: 0.1s\nladder: []")
    naps = "for nap in range(999):\n    time.sleep(0.5)\n    os.close(os.open('nap-%d' % nap, os.O_CREAT))"
    assert lab.run("--", *lab.job(f"{caught}\n{naps}")).each("ended_by") == ["hang"]
    assert (lab.folder / "nap-3").exists()
