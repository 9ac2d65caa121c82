import json
import re

import pytest

from launcher.model.failure import Kind
from launcher.record.document import from_json, to_document
from tests.lab import ROOT

SAMPLE = (ROOT / "tests" / "fixtures" / "record-1.json").read_text()


def contains(whole, part):
    """Later versions may add fields."""
    if isinstance(part, dict):
        return all(name in whole and contains(whole[name], value) for name, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(contains, whole, part))
    return whole == part


def test_format_1_opens_whole():
    run = from_json(SAMPLE)
    assert [attempt.kind for attempt in run.attempts] == [Kind.GPU_OOM, Kind.NONE]
    assert run.attempts[1].position.rungs == (6,)
    assert contains(json.loads(json.dumps(to_document(run))), json.loads(SAMPLE))


def test_a_rung_whose_value_is_true_opens():
    record = json.loads(SAMPLE)
    record["attempts"][1]["position"]["knobs"] = {"recompute": True}
    assert from_json(json.dumps(record)).attempts[1].position.knobs["recompute"] is True


@pytest.mark.parametrize("text", ["", "[]", "{}", SAMPLE.replace('"format": 1', '"format": 99')])
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match=r"Expecting|not a run record|newer"):
        from_json(text)


def test_the_manual_names_every_field(lab):
    record = lab.run("--", "true").record
    named = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "reference.md").read_text()))
    assert {*record, *record["attempts"][0], *record["attempts"][0]["figures"]} <= named
