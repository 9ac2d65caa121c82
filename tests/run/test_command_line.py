import json
import subprocess

import pytest

from launcher import __version__
from tests.lab import OOM


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("--gpus 0,1 -- touch ran", "CUDA_VISIBLE_DEVICES"),
        ("--min-free 6 -- touch ran", "with a unit"),
        ("--wait soon -- touch ran", "not a duration"),
        ("--max-attempts 0 -- touch ran", "from 1 up"),
        ("--gpus none --require-gpu -- touch ran", "contradict"),
        ("--report no/such/report.json -- touch ran", "does not exist"),
        ("--ladder visoin -- touch ran", "Did you mean `vision`?"),
        ("--ladder . -- touch ran", "cannot be read"),
        ("--dryrun -- touch ran", "--dry-run"),
        ("touch ran", "Put -- before"),
        ("--share gpus", "after the verb"),
        ("--share --", "No command was given"),
        ("explain nothing.log", "cannot be read"),
    ],
)
def test_a_wrong_option_is_refused_before_anything_starts(lab, args, message):
    result = lab.run(*args.split())
    assert (result.code, result.out) == (125, "")
    assert message in result.err
    assert not (lab.folder / "ran").exists()


def test_a_wrong_ladder_is_refused_before_anything_starts(lab):
    lab.ladder("ladder:\n  - batch_size: 8\n  - batchsize: 4")
    result = lab.run("--", "touch", "ran")
    assert result.code == 125
    assert "safe-train.yaml:3: unknown key `batchsize` in a rung. Did you mean `batch_size`?" in result.err
    assert not (lab.folder / "ran").exists()


def test_version_and_help(lab):
    assert lab.run("--version").out == f"safe-train {__version__}\n"
    assert "safe-train -- python train.py" in lab.run("--help").out


def test_explain_reads_files_and_stdin(lab):
    (lab.folder / "job.log").write_text(f"step 1\r\n{OOM}\r\n", encoding="utf-16")
    verdict = json.loads(lab.run("explain", "job.log", "--json").out)
    assert (verdict["kind"], verdict["evidence"]) == ("gpu_oom", [OOM])
    assert lab.run("explain", "job.log", "--exit-code", 0).out.startswith("none:")
    process = lab.start("explain", "-", "--exit-code", -9, stdin=subprocess.PIPE)
    assert lab.finish(process, b"step 1\n").out.startswith("host_oom:")
