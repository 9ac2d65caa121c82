"""On a terminal, Wine gives the launcher a Windows console."""

import re

import pexpect

from tests.windows.wine import ON_WINE, SAFE_TRAIN

pytestmark = ON_WINE


def at_console(lab, *command):
    program, *args = lab.python(*SAFE_TRAIN, "--", *command)
    console = pexpect.spawn(program, args, cwd=lab.folder, env=lab.env, encoding="utf-8", timeout=90)
    lab.adopt(console.pid)
    return console


def test_any_character_can_be_printed_and_typed(lab):
    job = lab.job("""
        print("━━Привет")
        for byte in "ёжик".encode():
            os.write(1, bytes([byte]))
            time.sleep(0.02)
        os.write(1, b"\\ncaf\\x82s\\n")  # in the console's own code page
        announce("typed", ascii(input()))
    """)
    console = at_console(lab, *job)
    console.expect("(?s).*caf")  # or the echo of what is typed could land amid the job's output
    shown = console.after
    console.send("да\r")
    screen = re.sub(r"\x1b\[[?\d;]*[a-zA-Z]", "", shown + console.read())
    assert {"━━Привет", "ёжик", "cafés"} <= set(screen.split())
    assert lab.wait_for("typed") == ascii("да")
    assert lab.records()[0]["status"] == "succeeded"


def test_a_launcher_knows_whether_it_hears_ctrl_c(lab):
    assert lab.evaluate("""
        code = "from launcher.system.windows.signals import hears_ctrl_c; exit(hears_ctrl_c())"
        flags = [0, subprocess.CREATE_NEW_PROCESS_GROUP]
        print([subprocess.call([sys.executable, "-c", code], creationflags=each) for each in flags])
    """) == [1, 0]


def test_ctrl_c_reaches_the_job_once_and_no_retry_follows(lab):
    job = lab.job("""
        heard = []
        for number in (signal.SIGINT, signal.SIGBREAK):
            signal.signal(number, lambda number, _: heard.append(number))
        announce("ready")
        while not heard:
            time.sleep(0.05)
        for _ in range(30):
            time.sleep(0.05)
        announce("heard", heard)
        sys.exit(OOM)
    """)
    console = at_console(lab, *job, "--batch-size", 8)
    lab.wait_for("ready")
    console.sendintr()
    console.expect(pexpect.EOF)
    (record,) = lab.records()
    assert (record["status"], len(record["attempts"])) == ("interrupted", 1)
    assert lab.wait_for("heard") == "[2]"
