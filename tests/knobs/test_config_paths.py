"""A config whose path the script puts together from its flags. It is found when the job opens it."""

import pytest

from tests.knobs.scripts import plan_of, retried

pytestmark = pytest.mark.slow

PARSER = """
import argparse, json, os, pathlib
parser = argparse.ArgumentParser()
parser.add_argument("--name", default="large")
parser.add_argument("--file", default="large.json")
parser.add_argument("--out", default="configs")
args = parser.parse_args()
"""
CONFIGS = {"configs/small.json": '{"batch_size": 64}', "configs/large.json": '{"batch_size": 128}'}


@pytest.mark.parametrize(
    ("path", "typed", "seen"),
    [
        ("f'configs/{args.name}.json'", "", ["128", "32"]),
        ("f'configs/{args.name}.json'", "--name small", ["64", "16"]),
        ("pathlib.Path('configs') / f'{args.name}.json'", "--name small", ["64", "16"]),
    ],
)
def test_the_config_that_the_flag_chooses_is_changed(lab, path, typed, seen):
    script = PARSER + f"see(json.load(open({path}))['batch_size'])"
    assert retried(lab, {"train.py": script, **CONFIGS}, "python", "train.py", *typed.split()) == seen


@pytest.mark.parametrize(
    "line",
    [
        "open(f'configs/{args.name}.json', 'w')",
        "path = f'{args.out}/{args.name}.json'",
        "open(f'configs/{unknown}.json')",
        "open(f'configs/{args.name[:-1]}.json')",
    ],
)
def test_an_output_or_an_unknown_path_is_not_taken(lab, line):
    assert not plan_of(lab, {"train.py": PARSER + line, **CONFIGS}).knobs
