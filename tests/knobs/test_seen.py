"""Settings that only running the job shows. Every job here needs a batch of 8, and has no ladder."""

import json
import shlex
import shutil

import pytest

from tests.knobs.scripts import snapshot, write
from tests.lab import require

pytestmark = pytest.mark.slow

ROOM = """
def feed(rows, *more, most=8):
    if rows > most:
        raise RuntimeError(f"CUDA out of memory. Tried to allocate {rows} MiB.")
    print("trained", rows, *more)
"""
PARSER = """
import argparse, room
parser = argparse.ArgumentParser()
parser.add_argument("--horizon", type=int, default=16)
parser.add_argument("--batch_size", type=int, default=16)
args = parser.parse_args()
room.feed(args.batch_size, args.horizon)
"""
SWEEP = "set -e\npython fit.py --horizon 10\npython fit.py --horizon 20 --batch_size 4\npython fit.py"
HIDDEN = """
import argparse, room
parser = argparse.ArgumentParser()
for name, default in {!r}.items():
    parser.add_argument("--" + name, type=int, default=default)
room.feed(*vars(parser.parse_args()).values())
"""
CELLS = ["epochs = 16\nBATCH_SIZE = 16  # rows", "import room\nroom.feed(BATCH_SIZE, epochs)"]
NOTEBOOK = {
    "nbformat": 4,
    "nbformat_minor": 4,
    "metadata": {},
    "cells": [
        {"cell_type": "code", "metadata": {}, "execution_count": None, "outputs": [], "source": cell}
        for cell in CELLS
    ],
}
JOBS = {
    "several runs in a shell script": (
        {"fit.py": PARSER, "sweep.sh": SWEEP},
        "bash sweep.sh",
        ["8 10", "4 20", "8 16"],
    ),
    "make": (
        {"fit.py": PARSER, "Makefile": "all:\n\t@python fit.py --batch_size=32\n"},
        "make -s",
        ["8 16"],
    ),
    "a constant of a script that a driver starts": (
        {
            "fit.py": "import room\nBATCH_SIZE = 16\nroom.feed(BATCH_SIZE)",
            "go.py": "import subprocess, sys\nsubprocess.run([sys.executable, 'fit.py'], check=True)",
        },
        "python go.py",
        ["8"],
    ),
    "a plans file under a variable": (
        {
            "fit.py": """
                import json, os, sys, room
                with open(os.path.join(os.environ["PREPARED"], "set" + sys.argv[1], "plan.json")) as file:
                    plan = json.load(file)
                room.feed(plan[sys.argv[2]]["batch_size"], plan["slice"]["batch_size"])
            """,
            "prepared/set7/plan.json": '{"slice": {"batch_size": 64}, "volume": {"batch_size": 16}}',
        },
        "env PREPARED=prepared python fit.py 7 volume",
        ["8 64"],
    ),
    "a config that is named without a path, and installed with its tool": (
        {
            "tool.py": """
                import pathlib, sys, room
                known = {path.stem: path for path in pathlib.Path().glob("site-packages/*/*")}
                settings = dict(line.split(": ") for line in known[sys.argv[2]].read_text().splitlines())
                room.feed(int(settings["batch_size"]))
            """,
            "site-packages/family/tiny.yaml": "batch_size: 16",
        },
        "python tool.py --config tiny",
        ["8"],
    ),
    "a config that imports its base": (
        {
            "main.py": """
                import room
                from absl import app
                from ml_collections import config_flags
                CONFIG = config_flags.DEFINE_config_file("config")
                app.run(lambda _: room.feed(CONFIG.value.batch_size))
            """,
            "recipes/shared.py": """
                from ml_collections import ConfigDict
                def base():
                    config = ConfigDict()
                    config.batch_size = 16
                    return config
            """,
            "recipes/small.py": "from recipes.shared import base\ndef get_config(data):\n    return base()",
        },
        "python main.py --config=recipes/small.py:pets",
        ["8"],
    ),
    "flags that a library makes, with an accumulation": (
        {"fit.py": HIDDEN.format({"train_batch_size": 16, "gradient_accumulation_steps": 3, "epochs": 16})},
        "python fit.py",
        ["8 6 16"],
    ),
    "a flag that a loop makes, and that only its help calls the batch size": (
        {"fit.py": HIDDEN.format({"chunk": 16}).replace("type=int", "type=int, help='Batch size'")},
        "python fit.py",
        ["8"],
    ),
    "an accumulation rises only in the run whose batch fell": (
        {
            "fit.py": HIDDEN.format({"batch_size": 16, "gradient_accumulation_steps": 1}),
            "all.sh": "set -e\npython fit.py\npython fit.py --batch_size 4",
        },
        "sh all.sh",
        ["8 2", "4 1"],
    ),
    "a batch that the script divides by its accumulation": (
        {
            "fit.py": PARSER.replace("--horizon", "--accum_steps")
            .replace("=16)", "=1)", 1)
            .replace(
                "feed(args.batch_size, args.horizon)",
                "feed(args.batch_size // args.accum_steps, args.batch_size)",
            )
        },
        "python fit.py --batch_size 32",
        ["8 32"],
    ),
}


def run(lab, files, command, *options):
    write(lab, {"room.py": ROOM, **files})
    before = snapshot(lab.folder)
    result = lab.run(*options, "--", *shlex.split(command))
    assert snapshot(lab.folder) == before
    return result


def trained(result):
    return [line[8:] for line in result.out.splitlines() if line.startswith("trained ")]


@pytest.mark.parametrize("job", JOBS)
def test_it_is_rescued(lab, job):
    files, command, expected = JOBS[job]
    require(command != "make -s" or shutil.which("make"), "make")
    result = run(lab, files, command)
    assert (result.code, trained(result)) == (0, expected), result.err


def test_a_notebook_is_rescued(lab):
    lab.env |= {name: str(lab.root / "jupyter") for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR")}
    command = "python -m nbconvert --to notebook --stdout --execute fit.ipynb"
    result = run(lab, {"fit.ipynb": json.dumps(NOTEBOOK)}, command)
    assert (result.code, "trained 8 16" in result.out) == (0, True), result.err


def test_the_next_run_starts_with_what_was_seen(lab):
    files, command, expected = JOBS["several runs in a shell script"]
    run(lab, files, command)
    result = run(lab, files, command)
    assert (result.each("kind"), trained(result)) == (["none"], expected)


@pytest.mark.parametrize("start", ["", ", start: 16"])
def test_a_declared_flag_reaches_the_runs_of_a_shell_script(lab, start):
    lab.ladder(f"knobs: {{batch_size: {{flag: --rows{start}}}}}")
    files = {"fit.py": PARSER.replace("batch_size", "rows"), "sweep.sh": SWEEP.replace("batch_size", "rows")}
    assert trained(run(lab, files, "bash sweep.sh")) == ["8 10", "4 20", "8 16"]


def test_without_hooks_no_smaller_batch_is_announced_that_cannot_arrive(lab):
    lab.ladder("knobs: {batch_size: {flag: --batch_size, start: 16}}")
    result = run(lab, {"fit.py": PARSER, "sweep.sh": SWEEP}, "bash sweep.sh", "--no-hooks")
    assert not any("batch_size" in settings for settings in result.each("settings"))
    assert "sweep.sh does not pass --batch_size on" in result.record["advice"]


def test_a_number_that_nothing_calls_a_batch_is_left_alone(lab):
    result = run(lab, {"fit.py": HIDDEN.format({"epochs": 16})}, "python fit.py")
    assert (result.each("settings"), result.each("kind")) == ([{}], ["gpu_oom"])
    assert "or by watching it" in result.record["advice"]


EVALUATIONS = {
    "in the same script": (
        {
            "train.py": PARSER.replace("--horizon", "--eval_batch_size").replace(", args.horizon)", ")")
            + "def evaluate(): room.feed(args.eval_batch_size, most=2)\nevaluate()"
        },
        "python train.py --batch_size 8 --eval_batch_size 4",
        ["8", "8", "2"],
    ),
    "in another script, with the same flag": (
        {"train.py": PARSER, "eval.py": PARSER.replace("horizon)", "horizon, most=4)")},
        "sh -c 'python train.py --batch_size 8 && python eval.py --batch_size 8'",
        ["8 16", "8 16", "4 16"],
    ),
}


@pytest.mark.parametrize("where", EVALUATIONS)
def test_an_evaluation_that_does_not_fit_changes_nothing_of_the_training(lab, where):
    files, command, expected = EVALUATIONS[where]
    result = run(lab, files, command)
    assert (result.code, trained(result)) == (0, expected), result.err
    assert list(result.each("settings")[-1]) == ["evaluation_batch_size"]
    assert trained(run(lab, files, command)) == expected[1:]


def test_a_constant_that_the_training_shares_is_not_lowered_for_the_evaluation(lab):
    script = "import room\nfrom shared import BATCH_SIZE\nroom.feed(BATCH_SIZE, most={})"
    files = {"shared.py": "BATCH_SIZE = 8", "train.py": script.format(8), "eval.py": script.format(4)}
    result = run(lab, files, "sh -c 'python train.py && python eval.py'")
    assert (result.code, trained(result)) == (1, ["8"])


def test_a_secret_that_only_a_shell_script_knows_stays_out_of_the_record(lab):
    files = {"fit.py": "import room\nroom.feed(9)", "go.sh": "python fit.py --password hunter22"}
    run(lab, files, "sh go.sh")
    assert all(b"hunter22" not in text for text in snapshot(lab.home).values())
