"""Nothing is left behind."""

from tests.lab import eventually
from tests.windows.wine import ON_WINE

pytestmark = ON_WINE

# A daemon: no parent, no console, and a process group of its own.
DAEMON = """
    if sys.argv[1:] == ["daemon"]:
        announce("daemon", os.getpid())
        time.sleep(600)
    if sys.argv[1:] == ["parent"]:
        flags = subprocess.DETACHED_PROCESS | subprocess.CREATE_NEW_PROCESS_GROUP
        subprocess.Popen([sys.executable, "train.py", "daemon"], creationflags=flags)
        sys.exit()
    subprocess.call([sys.executable, "train.py", "parent"])
    await_file("daemon")
    announce("job", os.getpid())
"""


def test_nothing_survives_a_killed_launcher(lab):
    launcher = lab.start("--", *lab.job(f"{DAEMON}    time.sleep(600)"))
    assert len(lab.survivors("job", "daemon")) == 2
    launcher.kill()
    eventually(lambda: not lab.survivors("job", "daemon"))
    assert "running" not in lab.run("runs").out.lower()


def test_an_idle_daemon_is_named_and_ended_after_the_job(lab):
    lab.ladder("stop_grace: 0.5s")
    result = lab.run("--", *lab.job(DAEMON))
    assert result.code == 0
    assert f"pid {lab.wait_for('daemon')}" in result.err
    assert not lab.survivors("daemon")
