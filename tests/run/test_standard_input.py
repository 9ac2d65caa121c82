"""Every attempt reads the same standard input."""

import hashlib
import socket
import subprocess

import pytest

from tests.lab import SAFE_TRAIN

BATCH = ["--batch-size", 4]
READS = """
    import hashlib
    data = sys.stdin.buffer.read([5, 70000, -1][ATTEMPT - 1])
    print(hashlib.md5(data).hexdigest())
    sys.exit(OOM if ATTEMPT < 3 else 0)
"""


@pytest.mark.parametrize("size", [9, 3_000_000])
@pytest.mark.parametrize("how", ["file", "pipe"])
def test_each_attempt_starts_at_the_beginning(lab, how, size):
    data = hashlib.shake_128().digest(size)
    command = ["--", *lab.job(READS), *BATCH]
    if how == "pipe":
        result = lab.finish(lab.start(*command, stdin=subprocess.PIPE), data)
    else:
        (lab.folder / "data").write_bytes(b"skip" + data)
        with open(lab.folder / "data", "rb", buffering=0) as file:
            file.seek(4)
            result = lab.run(*command, stdin=file)
    assert result.out.split() == [hashlib.md5(part).hexdigest() for part in (data[:5], data[:70000], data)]


def test_what_the_job_does_not_read_stays_in_the_pipe(lab):
    python, script = lab.job("print(os.read(0, 2))")
    loop = f'printf "a\\n12b\\n34" | while read name; do echo $name; {SAFE_TRAIN} -- {python} {script}; done'
    assert lab.finish(lab.spawn(["sh", "-c", loop])).out.split() == ["a", "b'12'", "b", "b'34'"]


def test_a_pipe_that_stays_open_holds_nothing_up(lab):
    process = lab.start("--", *lab.job("sys.exit(OOM if ATTEMPT == 1 else 0)"), *BATCH, stdin=subprocess.PIPE)
    assert process.wait(120) == 0


def test_past_the_limit_there_is_no_retry(lab):
    job = lab.job("print(len(sys.stdin.buffer.read())); sys.exit(OOM)")
    result = lab.finish(lab.start("--", *job, *BATCH, stdin=subprocess.PIPE), bytes(65 * 2**20))
    assert (result.code, result.out) == (1, f"{65 * 2**20}\n")
    assert "more than 64 MiB of standard input" in result.record["reason"]


def test_input_that_cannot_be_replayed_is_not_retried(lab):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.send(b"a row\n")
        result = lab.run("--", *lab.job("input(); sys.exit(OOM)"), *BATCH, stdin=theirs)
    assert result.each("kind") == ["gpu_oom"]
    assert "standard input" in result.record["reason"]
