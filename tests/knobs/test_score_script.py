import json

import pytest

from tests.lab import PYTHON, ROOT

pytestmark = pytest.mark.slow


def test_programs_that_are_run_are_counted_apart_from_those_that_are_read(lab):
    plain = lab.job("batch_size = 8\nsys.exit(OOM if batch_size > 4 else 0)")
    lab.write("twice.sh", f"{PYTHON} train.py && {PYTHON} train.py")
    cases = [
        {"command": plain, "expected": [" batch_size is"]},
        {"command": plain, "expected": ["--rows"]},
        {"command": ["sh", "twice.sh"], "expected": ["train.py"]},
        {"command": ["sh", "twice.sh"], "expected": ["train.py"], "run": True},
        {"command": ["true"], "expected": ["--rows"], "run": True},
    ]
    lab.write("cases.jsonl", "\n".join(json.dumps({"folder": ".", **case}) for case in cases))
    result = lab.finish(lab.spawn([PYTHON, ROOT / "scripts" / "score-programs", "cases.jsonl"]))
    assert result.out.splitlines()[-2:] == [
        "Run: 1 of 2 right, 1 did not run out of memory",
        "Only read: 1 of 3 right, 1 wrong, 1 not found",
    ], result.out + result.err
