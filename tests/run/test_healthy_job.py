"""A healthy job cannot tell that it is wrapped."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.lab import CUDNN, OOM, SAFE_TRAIN


def environment(lab, *wrapper):
    listing = lab.finish(lab.spawn([*wrapper, "env", "-0"])).out
    return dict(entry.split("=", 1) for entry in listing.split("\0")[:-1])


def test_only_the_contract_is_added_to_the_environment(lab):
    lab.cards("8192")
    lab.env = {name: text for name, text in lab.env.items() if not name.startswith(("LC_", "LANG"))}
    bare, wrapped = environment(lab), environment(lab, SAFE_TRAIN, "--no-hooks", "--")
    assert wrapped == bare | {
        "CUDA_VISIBLE_DEVICES": "0",
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
        "PYTHONUNBUFFERED": "1",
        "SAFE_TRAIN_ATTEMPT": "1",
        "SAFE_TRAIN_RUN": lab.records()[0]["id"],
    }
    hooked = environment(lab, SAFE_TRAIN, "--")
    changed = {name for name in hooked if hooked[name] != wrapped.get(name)}
    assert changed == {"SAFE_TRAIN_RUN", "SAFE_TRAIN_INSIDE", "PYTHONPATH"}


def test_arguments_arrive_as_typed(lab):
    words = ["a b", "$HOME", "*", "", "--", "--help", "; echo no", "{attempt}", "ünï"]
    result = lab.run("--max-attempts", 2, "--", *lab.job("print(json.dumps(sys.argv[1:]))"), *words)
    assert json.loads(result.out) == words


def test_both_streams_are_relayed_unchanged_and_logged(lab):
    out, err = bytes(range(256)) * 9000, b"\xff\r50%\x1b[0m\r\n"
    process = lab.start(
        "--", *lab.job(f"sys.stdout.buffer.write(bytes(range(256)) * 9000); os.write(2, {err})")
    )
    relayed, said = process.communicate()
    assert relayed == out
    assert err in said
    assert b"\x1b[1;" not in said  # no colour off a terminal
    log = Path(lab.records()[0]["attempts"][0]["log"]).read_bytes()
    assert log.replace(err, b"") == out


def test_output_is_live_even_without_a_newline(lab):
    process = lab.start("--", *lab.job("print('ready?', end=''); await_file('go')"))
    assert process.stdout.read(6) == b"ready?"
    assert lab.records()[0]["status"] == "running"
    lab.write("go", "")
    assert lab.finish(process).record["status"] == "succeeded"


def test_merged_streams_keep_their_order(lab):
    job = lab.job("for n in range(500): os.write(1 + n % 2, b'%d,' % n)")
    assert "".join(f"{n}," for n in range(500)) in lab.run("--", *job, stderr=subprocess.STDOUT).out


def test_stdin_and_other_descriptors_reach_the_job(lab):
    process = lab.spawn(["bash", "-c", f"{SAFE_TRAIN} -- cat - <(echo second)"], stdin=subprocess.PIPE)
    assert lab.finish(process, b"first\n").out == "first\nsecond\n"


def test_the_job_inherits_no_descriptor_or_signal_state_of_ours(lab):
    lab.cards("8192")
    for probe in (["ls", "/proc/self/fd"], ["grep", "-E", "Sig(Blk|Ign)", "/proc/self/status"]):
        assert lab.run("--", *probe).out == lab.finish(lab.spawn(probe)).out


def test_error_text_alone_is_no_failure(lab):
    result = lab.run("--", *lab.job(f"print({OOM!r}); print({CUDNN!r})"), "--batch-size", 8)
    assert (result.code, result.each("kind")) == (0, ["none"])


@pytest.mark.parametrize(
    ("command", "code"),
    [
        (["sh", "-c", "exit 7"], 7),
        (["sh", "-c", "kill -SEGV $$"], 139),
        (["no-such-program"], 127),
        (["./plain.py"], 126),
        (["./no-shebang"], 3),
    ],
)
def test_it_exits_as_a_shell_would(lab, command, code):
    lab.write("plain.py", "")
    lab.write("no-shebang", "exit 3").chmod(0o755)
    result = lab.run("--", *command)
    assert (result.code, result.record["exit_code"], result.each("exit_code")) == (code, code, [code])
