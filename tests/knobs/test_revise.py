"""Which setting is taken, given what a loader was seen to get."""

import pytest

from launcher.discovery.revise import revise
from launcher.discovery.seen import Seen
from launcher.ladder.load import load_ladder
from launcher.model.job import Job
from tests.knobs.scripts import plan_of

LOADER = "train.py:1 DataLoader(batch_size)"
TYPED = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--batch_size')\na = p.parse_args()\n"


@pytest.mark.parametrize(
    ("source", "typed", "batch", "more", "place"),
    [
        ("a_batch, b_batch = 64, 32\nDataLoader(x, a_batch), DataLoader(y, b_batch)", "", 32, {}, "b_batch"),
        ("batch_size = 1000\ninsert(rows[:batch_size])", "", 32, {}, LOADER),
        ("", "", 32, {"values": {"epochs": 32}}, LOADER),
        ("", "", 32, {"values": {"n": 32}, "described": {"n": "Batch size"}}, "train.py n"),
        ("", "", 32, {"values": {"src_batch_size": 32, "tgt_batch_size": 8}}, "src_batch_size"),
        ("batch_size = 64\nload(batch_size // world)", "", 32, {"cards": 2}, "train.py:1 batch_size"),
        (TYPED + "DataLoader(x, a.batch_size * 2)", "--batch_size 16", 32, {}, "--batch_size"),
        ("batch_size = 4\nbuckets(batch_size)", "", 1, {}, "train.py:1 batch_size"),
        ("", "-m data.batch_size=32,64", 32, {}, None),
    ],
)
def test_the_place_of_the_batch(lab, source, typed, batch, more, place):
    command = ("python", "train.py", *typed.split())
    plan, script = plan_of(lab, source, *command), str(lab.folder / "train.py")
    loader = {"call": "DataLoader", "frames": [[script, 1]], "shuffles": True, "sizes": {"batch_size": batch}}
    seen = {"batch_size": Seen(script, typed.split(), str(lab.folder), loaders=[loader], **more)}
    ladder, job = load_ladder(None, lab.folder), Job(command, lab.folder, lab.env)
    knob = revise(plan, ladder, job, seen, pytest.fail).knobs.get("batch_size")
    assert [str(each.place)[-len(place) :] for each in knob.bindings] == [place] if place else knob is None
