"""Nothing is left behind, and nothing else is touched."""

import os
import signal

import psutil
import pytest

from tests.lab import SAFE_TRAIN, alive, eventually

pytestmark = pytest.mark.slow

# A daemon: its own session, no parent, and deaf to SIGTERM.
DAEMON = """
    if os.fork() == 0:
        os.setsid()
        if os.fork() == 0:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            announce("daemon", os.getpid())
            time.sleep(600)
        os._exit(0)
    await_file("daemon")
    announce("job", os.getpid())
"""


def pids(lab):
    found = [int(lab.wait_for(name)) for name in ("job", "daemon")]
    for pid in found:
        lab.adopt(pid)
    return found


@pytest.mark.parametrize("code", [0, 3])
def test_an_idle_daemon_is_ended_after_the_job(lab, code):
    lab.ladder("stop_grace: 0.3s")
    result = lab.run("--", *lab.job(f"{DAEMON}    sys.exit({code})"))
    assert result.code == code
    assert not any(map(alive, pids(lab)))


@pytest.mark.parametrize(
    ("send", "number"),
    [
        (os.kill, signal.SIGTERM),
        (os.kill, signal.SIGKILL),
        (os.killpg, signal.SIGTERM),
        (os.killpg, signal.SIGKILL),
    ],
)
def test_nothing_survives_the_launcher(lab, send, number):
    lab.ladder("stop_grace: 0.3s")
    process = lab.start("--", *lab.job(f"{DAEMON}    time.sleep(600)"))
    family = pids(lab) + [child.pid for child in psutil.Process(process.pid).children()]
    send(process.pid, number)
    lab.finish(process)
    eventually(lambda: not any(map(alive, family)))


def test_a_killed_reaper_takes_the_job_with_it(lab):
    process = lab.start("--", *lab.job("announce('job', os.getpid()); time.sleep(600)"))
    job = psutil.Process(int(lab.wait_for("job")))
    lab.adopt(job.pid)
    job.parent().kill()
    assert lab.finish(process).record["status"] == "failed"
    eventually(lambda: not alive(job.pid))


def test_an_upload_is_named_and_waited_for(lab):
    lab.ladder("stop_grace: 0.6s")
    job = lab.job("""
        if os.fork() == 0:
            os.setsid()
            announce("uploader", os.getpid())
            with open("upload", "wb", 0) as file:
                for _ in range(40):
                    file.write(b"x")
                    time.sleep(0.05)
    """)
    result = lab.run("--", *job)
    assert (lab.folder / "upload").read_bytes() == b"x" * 40
    assert f"(pid {lab.wait_for('uploader')}," in result.err


def test_the_next_attempt_starts_once_the_last_is_gone_and_its_memory_is_back(lab):
    lab.cards("8192")
    lab.ladder("stop_grace: 0.2s\nladder: [{args: [--again]}]")
    job = lab.job(f"""
    if ATTEMPT == 2:
        sys.exit(os.path.exists("/proc/" + open("daemon").read()) or not os.path.exists("released"))
    {DAEMON}
    await_file("held")
    sys.exit(OOM)
    """)
    process = lab.start("--", *job)
    family = pids(lab)
    lab.cards("8192:6000")  # as a driver that is slow to free it
    lab.write("held", "")
    eventually(lambda: not any(map(alive, family)))
    lab.write("released", "")
    lab.cards("8192")
    result = lab.finish(process)
    assert (result.code, result.each("kind")) == (0, ["gpu_oom", "none"])


def test_neighbours_in_the_same_process_group_are_not_signalled(lab):
    lab.ladder("stop_grace: 0.2s")
    job = " ".join(lab.job(f"{DAEMON}    sys.exit(1)"))
    script = f"sleep 600 >/dev/null 2>&1 & echo $!; exec {SAFE_TRAIN} -- {job}"
    neighbour = int(lab.finish(lab.spawn(["sh", "-c", script])).out)
    lab.adopt(neighbour)
    assert alive(neighbour)
    assert not any(map(alive, pids(lab)))
