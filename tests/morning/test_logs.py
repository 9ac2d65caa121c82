import os
import re
import time

import pexpect
import pytest

from launcher.results.history.follow import LogReader
from launcher.results.report.screen import Screen
from launcher.run.attempt.log import CAP, KEPT, Log
from launcher.units import MIB
from tests.lab import OOM, SAFE_TRAIN, eventually
from tests.morning.records import make_run, shelve

pytestmark = pytest.mark.slow

LEFT_OUT = rb"\n\[safe-train: ([\d,]+) bytes of output are left out here\]\n"


def block(number):
    return b"%07d\n" % number * (MIB // 8)


def drain(reader, growing=True):
    return b"".join(iter(lambda: reader.read(growing), b""))


def test_a_pipe_gets_each_attempts_bytes(lab):
    folder = shelve(lab.home, make_run(kinds=["gpu_oom", "none"]))
    (folder / "attempt-1.log").write_bytes(b"\x1b[1mone\xff\r")
    (folder / "attempt-2.log").write_bytes(b"two")
    assert lab.start("logs").communicate()[0] == b"\x1b[1mone\xff\r\ntwo"
    assert lab.run("logs", "r1", "--attempt", 2).out == "two"
    result = lab.run("logs", "--attempt", 3, "--follow")
    assert (result.code, "Its last is attempt 2" in result.err) == (125, True)
    (folder / "attempt-1.log").unlink()
    result = lab.run("logs")
    assert (result.code, result.out, "attempt-1.log" in result.err) == (125, "two", True)


def test_a_terminal_gets_text_only(lab):
    folder = shelve(lab.home, make_run())
    (folder / "attempt-1.log").write_bytes(b"\x1b[2J\x1b[31m50%\r100%\x1b]0;title\x07\n")
    seen = pexpect.run(f"{SAFE_TRAIN} logs", env=lab.env | {"NO_COLOR": "1"}, timeout=120)
    assert seen.endswith(b"\n50%\r100%\\x1b]0;title\\x07\r\n")


def test_a_character_or_colour_may_be_split_between_blocks():
    screen = Screen()
    assert "".join(screen.text(bytes([byte])) for byte in "\x1b[1;31mé━\x1b[0m\x9b".encode()) == r"é━\x9b"


def follow(lab):
    seen = lab.folder / "seen"
    with seen.open("wb") as file:
        return lab.start("logs", "--follow", stdout=file), seen


def test_following_crosses_attempts_and_ends_with_the_run(lab):
    job = lab.job("""
        print("begun", ATTEMPT)
        announce("begun")
        await_file("go-%d" % ATTEMPT)
        print(OOM if ATTEMPT == 1 else "done")
        sys.exit(ATTEMPT == 1)
    """)
    lab.start("--", *job, "--batch-size", 8)
    lab.wait_for("begun")
    follower, seen = follow(lab)
    for attempt in (1, 2):
        eventually(lambda n=attempt: f"begun {n}" in seen.read_text())
        lab.write(f"go-{attempt}", "")
    result = lab.finish(follower)
    assert (result.code, seen.read_text()) == (0, f"begun 1\n{OOM}\nbegun 2\ndone\n")
    assert re.search("Attempt 2 of run .*batch_size 8 -> 4.*\n.*Finished", result.err)


def test_following_ends_when_the_launcher_is_killed(lab):
    launcher = lab.start("--", *lab.job("print('begun'); announce('pid', os.getpid()); await_file('never')"))
    lab.adopt(int(lab.wait_for("pid")))
    follower, seen = follow(lab)
    eventually(seen.read_text)
    launcher.kill()
    assert "Interrupted" in lab.finish(follower).err


@pytest.fixture
def log(tmp_path):
    log = Log(tmp_path / "log", pytest.fail)
    yield log
    log.close()
    (tmp_path / "log").unlink()


def test_a_reader_that_keeps_up_gets_every_byte_once_across_two_cuts(log, tmp_path):
    reader = LogReader(tmp_path / "log")
    for number in range(2 * CAP // MIB):
        log.write(block(number))
        assert drain(reader) == block(number), number
    assert (tmp_path / "log").stat().st_size < CAP


def test_a_reader_that_lags_is_told_what_it_missed(log, tmp_path):
    reader, blocks = LogReader(tmp_path / "log"), CAP // MIB + 1
    for number in range(blocks):
        log.write(block(number))
        if number == 9:
            drain(reader)
    _, missed, rest = re.split(LEFT_OUT, drain(reader))
    assert int(missed.replace(b",", b"")) + len(rest) == (blocks - 10) * MIB
    assert rest == b"".join(map(block, range(blocks - 1 - KEPT // MIB, blocks)))
    assert drain(LogReader(tmp_path / "log"), growing=False) == (tmp_path / "log").read_bytes()


def test_nothing_is_read_from_a_cut_that_is_half_done(log, tmp_path):
    reader, path = LogReader(tmp_path / "log"), tmp_path / "log"
    for number in range(CAP // MIB):
        log.write(block(number))
    drain(reader)
    with path.open("r+b") as file:
        file.seek(KEPT)
        file.write(f"\n[safe-train: {CAP - 2 * KEPT:,} bytes of output are left out here]\n".encode())
    os.utime(path, (time.time() + 600,) * 2)
    assert drain(reader) == b""
