import json
import resource
import subprocess
from pathlib import Path

import pytest

from launcher.run.attempt.log import CAP, KEPT
from tests.lab import SAFE_TRAIN

CHATTY = "[print('step', n, 'x' * 99) for n in range(2000)]; sys.exit(OOM if ATTEMPT == 1 else 0)"
BATCH = ["--batch-size", 8]


def test_a_closed_pipe(lab):
    process = lab.start("--", *lab.job(CHATTY), *BATCH)
    process.stdout.close()
    said = process.stderr.read().decode()
    assert (process.wait(), said.count("Output cannot be written")) == (0, 1)
    assert "step 1999" in Path(lab.records()[0]["attempts"][1]["log"]).read_text()


def test_closed_standard_streams(lab):
    assert lab.finish(lab.spawn(["sh", "-c", f"{SAFE_TRAIN} -- echo hello <&- >&- 2>&-"])).code == 0
    assert Path(lab.records()[0]["attempts"][0]["log"]).read_text() == "hello\n"


def test_a_full_disk_under_the_output(lab):
    with open("/dev/full", "w") as full:
        result = lab.run("--", *lab.job(CHATTY), *BATCH, stdout=full)
    assert (result.code, result.err.count("No space left")) == (0, 1)


def test_a_full_disk_under_the_state(lab):
    def no_file_may_grow():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    env = {"PYTHONDONTWRITEBYTECODE": "1"}
    result = lab.run("--", *lab.job(CHATTY), *BATCH, preexec_fn=no_file_may_grow, env=env)
    assert (result.code, result.err.count("Cannot write"), result.out.count("step 1999")) == (0, 1, 2)
    assert [path.name for path in lab.home.glob("runs/*/.*")] == []


def test_an_unwritable_state_folder(lab):
    env = {"SAFE_TRAIN_HOME": str(lab.write("a-file", "") / "state"), "TMPDIR": str(lab.root)}
    result = lab.run("--", *lab.job(CHATTY), *BATCH, env=env)
    assert (result.code, result.err.count("warning:")) == (0, 1)
    assert len(list(lab.root.glob("safe-train-*/attempt-*.log"))) == 2


def test_a_log_keeps_its_start_and_end_within_the_cap(lab):
    blocks = 2 * CAP // 2**20
    job = lab.job(f"for n in range({blocks}): print(('block %07d .' % n + '\\n') * 2**16, end='')")
    with open("/dev/null", "w") as nothing:
        result = lab.run("--", *job, stdout=nothing)
    log = Path(result.each("log")[0]).read_bytes()
    start, rest = log.split(b"\n[safe-train: ")
    left_out, end = rest.split(b" bytes of output are left out here]\n")
    whole = b"".join(b"block %07d .\n" % n * 2**16 for n in range(blocks))
    assert len(log) <= CAP
    assert len(end) >= KEPT
    assert (start == whole[:KEPT], whole.endswith(end)) == (True, True)
    assert len(start) + int(left_out.replace(b",", b"")) + len(end) == len(whole)


def test_a_disk_that_is_full_as_a_queued_job_ends(lab):
    if subprocess.run("unshare -rm true", shell=True).returncode:
        pytest.skip("this system lets no user mount a small disk")
    job = lab.job("""
        subprocess.run("cat /dev/zero > $SAFE_TRAIN_HOME/filler", shell=True)
        send("Trouble", say="x" * 9000)
    """)
    steps = f"""
        mkdir {lab.home} && mount -t tmpfs -o size=1m none {lab.home} || exit
        "$0" queue add -- {" ".join(job)}
        "$0" queue run &
        until grep -qs succeeded {lab.home}/runs/*/record.json; do sleep 0.1; done
        rm {lab.home}/filler; wait; "$0" queue list --json
    """
    [entry] = json.loads(lab.finish(lab.spawn(["unshare", "-rm", "sh", "-c", steps, SAFE_TRAIN])).out[2:])
    assert (entry["state"], entry["fidelity"]) == ("succeeded", "unverified")
