import json
import re
import shutil

import pytest

from launcher.batch.queue.entry import parse_order
from launcher.model.failure import Kind
from launcher.record.document import from_json, to_document
from launcher.run.options import Options
from launcher.run.remembered.store import RememberedFile
from launcher.units import Size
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


def test_a_state_folder_of_the_last_release_opens_whole(lab):
    """That release wrote it for a job which was restarted with a rung whose value is `true`."""
    shutil.copytree(ROOT / "tests" / "fixtures" / "state-0.1", lab.home)
    [record], [lesson] = lab.home.glob("runs/*/record.json"), lab.home.glob("lessons/*")
    assert contains(json.loads(lab.run("show", "train", "--json").out), json.loads(record.read_text()))
    assert "Sweep train (job 1)" in lab.run("report", "--since", "9999d").out
    jobs = json.loads(lab.run("queue", "list", "--json").out)
    assert [(job["values"], job["after"]) for job in jobs] == [({"lr": "0.1"}, []), ({}, [1])]
    order = parse_order((lab.home / "queue" / "2" / "order.json").read_bytes())
    assert order.options == Options(fidelity="exact", min_free=Size(2**30))
    remembered = {kind: each._asdict() for kind, each in RememberedFile(lesson, pytest.fail).read().items()}
    assert contains(remembered, json.loads(lesson.read_text())["cards"])


@pytest.mark.parametrize("text", ["", "[]", "{}", SAMPLE.replace('"format": 1', '"format": 99')])
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match=r"Expecting|not a run record|newer"):
        from_json(text)


def test_the_manual_names_every_field(lab):
    record = lab.run("--", "true").record
    named = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "reference.md").read_text()))
    assert {*record, *record["attempts"][0], *record["attempts"][0]["figures"]} <= named
