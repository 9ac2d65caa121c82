"""The command runs as a shell would run it, and its bytes and its exit code come back."""

import json
import subprocess

from tests.windows.wine import ON_WINE, SAFE_TRAIN, windows_path

pytestmark = ON_WINE
WORDS = ["a b", "", "x&echo>made", "(a|b)^<c", "!PATH!", "--lr=0.1,2", "C:\\my data\\", "данные"]


def test_bytes_and_arguments_pass_unchanged(lab):
    words = [*WORDS, 'say "hi"', "%PATH%"]
    job = lab.job("""
        announce("words", json.dumps(sys.argv[1:]))
        os.write(1, b"")
        sys.stdout.buffer.write(sys.stdin.buffer.read() * 4096)
    """)
    given = bytes(range(256))
    out, _ = lab.start("--", *job, *words, stdin=subprocess.PIPE).communicate(given)
    assert out == given * 4096
    assert json.loads(lab.wait_for("words")) == words


def test_exit_codes(lab):
    lab.write("data.txt", "text")
    lab.job("os._exit(0xC0000135 - 2**32)")
    # Linux would show only a code's last byte.
    codes = lab.evaluate(f"""
        commands = [["python", "train.py"], ["no-such-program"], ["./data.txt"]]
        launcher = [sys.executable, *{SAFE_TRAIN}, "--"]
        print([subprocess.call(launcher + command) for command in commands])
    """)
    assert codes == [0xC0000135, 127, 126]
    assert lab.records()[0]["attempts"][0]["kind"] == "environment"


def test_the_job_and_a_notice_are_looked_up_as_a_shell_would(lab):
    tools = lab.write("my tools/python.cmd", "@echo theirs %1\n@exit /b 7\n").parent
    lab.write("tell.cmd", "@echo %SAFE_TRAIN_EVENT%> told\n")
    lab.ladder("notify: [{command: [tell]}]")
    result = lab.run("--", "python", "x", env={"WINEPATH": windows_path(tools)})
    assert (result.code, result.out) == (7, "theirs x\r\n")
    assert (lab.folder / "told").exists(), result.err


def test_a_batch_file_takes_arguments_as_text_or_not_at_all(lab):
    lab.job("announce('words', json.dumps(sys.argv[1:]))")
    lab.write("go on.bat", "@python train.py %*\n")
    assert lab.run("--", "go on", *WORDS).code == 0
    assert json.loads(lab.wait_for("words")) == WORDS
    for word in ["%PATH%", '"&echo>made&"']:
        result = lab.run("--", "go on.bat", word)
        assert result.code == 126
        assert "would not take" in result.err
    assert not (lab.folder / "made").exists()


def test_a_listing_whose_reader_has_gone_ends_quietly(lab):
    assert (
        lab.evaluate(f"""
        reader, writer = os.pipe()
        os.close(reader)
        print(subprocess.call([sys.executable, *{SAFE_TRAIN}, "runs", "--json"], stdout=writer))
    """)
        == 141
    )


def test_two_streams_into_one_pipe_keep_their_order(lab):
    lab.job("for n in range(200): os.write(1 + n % 2, b'<%d>' % n)")
    text = lab.evaluate(f"""
        command = [sys.executable, *{SAFE_TRAIN}, "--", "python", "train.py"]
        print(json.dumps(subprocess.check_output(command, stderr=subprocess.STDOUT).decode("latin-1")))
    """)
    assert "".join(f"<{n}>" for n in range(200)) in text
