"""Through a real terminal, with a real interactive shell."""

import os
import shlex
import time
from pathlib import Path

import pexpect
import psutil
import pytest

from launcher.run.attempt.folding import DumpFilter
from tests.lab import SAFE_TRAIN, eventually

pytestmark = pytest.mark.slow

PROMPT = "shell-ready>"


@pytest.fixture
def shell(lab):
    env = lab.env | {"PS1": PROMPT, "TERM": "xterm", "HISTFILE": os.devnull}
    flags = ["--norc", "--noprofile", "--noediting", "-i"]
    shell = pexpect.spawn("bash", flags, cwd=lab.folder, env=env, encoding="utf-8", timeout=60, echo=False)
    lab.adopt(shell.pid)
    shell.expect_exact(PROMPT)
    yield shell
    lab.close()
    shell.close()


def typed(job, *args):
    return shlex.join([SAFE_TRAIN, "--", *job, *args])


def test_the_job_sees_a_terminal_of_the_right_size_and_its_bytes_arrive_as_bare(lab, shell):
    job = lab.job("""
        def size(*_):
            os.write(1, b"size %d %d." % tuple(os.get_terminal_size(1)))
        signal.signal(signal.SIGWINCH, size)
        os.write(2, b"<%d\\r 50%%\\r100%%\\n>" % all(map(os.isatty, (0, 1, 2))))
        size()
        await_file("go")
    """)
    shell.sendline(typed(job))
    shell.expect_exact("<1\r 50%\r100%\r\n>size 80 24.")
    shell.setwinsize(40, 132)
    shell.expect_exact("size 132 40.")
    lab.write("go", "")
    shell.expect_exact("\r\n\x1b[1;32msafe-train:\x1b[0m Finished")


def test_no_color(shell):
    shell.sendline(f"NO_COLOR=1 {typed(['true'])}")
    shell.expect_exact(PROMPT)
    assert "safe-train: Finished" in shell.before
    assert "\x1b" not in shell.before


def test_ctrl_c_arrives_once_and_no_retry_follows(lab, shell):
    job = lab.job("""
        got = []
        signal.signal(signal.SIGINT, lambda *_: got.append(1))
        print("ready")
        while not got:
            time.sleep(0.01)
        time.sleep(1)
        print("interrupts:", len(got))
        sys.exit(OOM)
    """)
    shell.sendline(typed(job, "--batch-size", "8"))
    shell.expect_exact("ready\r\n")
    shell.sendintr()
    shell.expect_exact(PROMPT)
    assert "interrupts: 1" in shell.before
    [record] = lab.records()
    assert (record["status"], len(record["attempts"])) == ("interrupted", 1)


def test_ctrl_c_stops_a_shell_loop(lab, shell):
    job = lab.job("print('ready'); time.sleep(600)")
    shell.sendline(f"bash -c {shlex.quote(f'for n in 1 2; do {typed(job)}; done')}")
    shell.expect_exact("ready\r\n")
    shell.sendintr()
    shell.expect_exact(PROMPT)
    assert [record["exit_code"] for record in lab.records()] == [130]


def test_ctrl_z_suspends_the_job_and_the_pause_is_no_stall(lab, shell):
    lab.ladder("stall_timeout: 4s")
    shell.sendline(typed(lab.job("announce('pid', os.getpid()); await_file('go'); print('done')")))
    job = psutil.Process(int(lab.wait_for("pid")))
    shell.sendcontrol("z")
    shell.expect_exact("Stopped")
    eventually(lambda: job.status() == psutil.STATUS_STOPPED)
    time.sleep(4.5)
    lab.write("go", "")
    shell.sendline("fg")
    shell.expect_exact("Finished in")


def test_a_debugger_at_its_prompt_is_left_alone(lab, shell):
    lab.ladder("hang_grace: 0.2s\nstall_timeout: 3s")
    job = lab.job("""
        import getpass, pdb
        print(input("name? "), getpass.getpass("word? "))
        print(OOM)
        pdb.set_trace()
        pass
    """)
    shell.sendline(typed(job))
    for prompt, answer in (("name? ", "ada"), ("word? ", "swordfish")):
        shell.expect_exact(prompt)
        shell.sendline(answer)
    shell.expect_exact("ada swordfish")
    shell.expect_exact("(Pdb) ")
    shell.sendline("print(OOM)")
    shell.expect_exact("(Pdb) ")
    time.sleep(3.5)
    shell.sendline("continue")
    shell.expect_exact("Finished in")


def test_a_stalled_terminal_costs_one_warning_and_the_log_keeps_all(lab, shell):
    shell.sendline(
        typed(lab.job("sys.stdout.write('step 1 loss 0.5\\n' * 300_000); announce('done'); input()"))
    )
    lab.wait_for("done")  # while nobody reads the terminal
    shell.sendline("")
    shell.expect_exact("Finished in")
    assert shell.before.count("The terminal stopped taking output") == 1
    assert Path(lab.records()[0]["attempts"][0]["log"]).stat().st_size == 4_800_000


def test_a_closed_terminal_costs_one_warning(lab):
    ours, theirs = os.openpty()
    job = lab.job("announce('ready'); await_file('go'); [print(n, time.sleep(0.01)) for n in range(20)]")
    process = lab.start("--", *job, stdout=theirs)
    os.close(theirs)
    lab.wait_for("ready")
    os.close(ours)
    lab.write("go", "")
    result = lab.finish(process)
    assert (result.code, result.err.count("Output cannot be written")) == (0, 1)


DUMP = (
    b"W0000 00:00:1.0 7 bfc_allocator.cc:598] Allocator (GPU_0_bfc) ran out of memory\n"
    b"Current allocation summary follows.\n"
    + b"I0000 00:00:1.0 7 bfc_allocator.cc:1447] InUse at 7fa2f0000000 of size 256 next 1\n"
    * 900
    + b"2020-01-01 10:00:00.1: I tensorflow/core/common_runtime/bfc_allocator.cc:1508] Stats: \n"
    b"Limit:    699.00MiB\nInUse:    256.00MiB\nPeakAllocated:    256.00MiB\n\n"
)


@pytest.mark.parametrize("size", [97, 1000, 4096])
def test_a_dump_is_folded_however_it_is_cut(size):
    text, dump_filter = DUMP + b"Epoch 2\n" + DUMP + b"Go on? ", DumpFilter()
    shown = b"".join(dump_filter.fold(text[at : at + size]) for at in range(0, len(text), size))
    assert shown.startswith(b"safe-train: The allocator's report")
    assert (shown.count(b"\n") < 6, b"Epoch 2\n" in shown, shown.endswith(b"Go on? ")) == (True, True, True)


def test_a_terminal_misses_the_dump_and_the_log_keeps_it(lab):
    job = lab.job(f"os.write(2, {DUMP}); print('trained')")
    shown = pexpect.run(f"{SAFE_TRAIN} -- {' '.join(job)}", cwd=lab.folder, env=lab.env).decode()
    assert (shown.count("left out here"), "InUse" in shown, "trained" in shown) == (1, False, True)
    assert DUMP in Path(lab.records()[0]["attempts"][0]["log"]).read_bytes()
    assert DUMP.decode() in lab.run("--", *job).err
