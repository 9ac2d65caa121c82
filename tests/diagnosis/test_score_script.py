import json
import subprocess
import sys
from pathlib import Path

from tests.diagnosis.samples import BUG, TORCH_OOM

SCRIPT = Path(__file__).parents[2] / "scripts" / "score-diagnosis"


def score(tmp_path, *cases):
    path = tmp_path / "cases.jsonl"
    path.write_text("".join(json.dumps({"exit_code": 1, **case}) + "\n" for case in cases), encoding="utf-8")
    return subprocess.run([sys.executable, SCRIPT, path], capture_output=True, encoding="utf-8")


def test_only_unambiguous_cases_are_scored(tmp_path):
    result = score(
        tmp_path, {"log": BUG, "kind": "other"}, {"log": BUG, "kind": "gpu_oom", "ambiguous": True}
    )
    assert result.returncode == 0
    assert "Unambiguous: 1 of 1 right" in result.stdout


def test_one_needless_retry_fails_however_good_the_rest(tmp_path):
    result = score(
        tmp_path, *[{"log": "", "kind": "other"}] * 99, {"id": "bad", "log": TORCH_OOM, "kind": "other"}
    )
    assert result.returncode == 1
    assert "99 of 100 right (99.0%), 1 needless" in result.stdout
    assert "bad: other, judged gpu_oom" in result.stdout


def test_a_malformed_case_is_named(tmp_path):
    result = score(tmp_path, {"log": BUG, "kind": "other"}, {"log": BUG, "kind": "oops"})
    assert (result.returncode, result.stderr[:6]) == (1, "Line 2")
