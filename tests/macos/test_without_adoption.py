"""macOS lets no process adopt orphans. On Linux, a reaper without ctypes is in the same position."""

import psutil
import pytest

from tests.lab import alive, eventually

JOB = """
    if os.fork() == 0:
        os.setsid()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        announce("orphan", os.getpid())
        time.sleep(600)
    await_file("orphan")
    announce("job", "%d %d" % (os.getpid(), os.getppid()))
    time.sleep(3)  # several of the reaper's censuses
    await_file("go")
    sys.exit(int(sys.argv[1]))
"""
NO_CTYPES = """
    import os, sys
    if sys.flags.isolated:
        raise ImportError("no ctypes in the reaper")
    sys.path.remove(os.path.dirname(__file__))
    del sys.modules["ctypes"]
    import ctypes
    sys.path.insert(1, os.path.dirname(__file__))
"""
pytestmark = pytest.mark.slow


def start(lab, code):
    lab.ladder("stop_grace: 1s")
    hiding = lab.write("hiding/ctypes.py", NO_CTYPES).parent
    launcher = lab.start("--", *lab.job(JOB), code, env={"PYTHONPATH": str(hiding)})
    orphan = int(lab.wait_for("orphan"))
    lab.adopt(orphan)
    return launcher, orphan


def test_an_idle_orphan_is_named_and_ended_after_exit_0(lab):
    launcher, orphan = start(lab, 0)
    job, reaper = map(int, lab.wait_for("job").split())
    lab.write("go", "")
    eventually(lambda: not alive(job))
    assert psutil.Process(orphan).ppid() != reaper
    eventually(lambda: not alive(orphan))
    result = lab.finish(launcher)
    assert result.code == 0
    assert f"pid {orphan}" in result.err


def test_an_orphan_is_ended_after_a_failure(lab):
    launcher, orphan = start(lab, 3)
    lab.write("go", "")
    assert lab.finish(launcher).code == 3
    assert not alive(orphan)


def test_nothing_survives_a_killed_launcher(lab):
    launcher, orphan = start(lab, 0)
    launcher.kill()
    eventually(lambda: not alive(orphan))
