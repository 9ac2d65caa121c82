"""Patching, the job config and events."""

import json

from launcher.inside.safe_train_inside import patching
from launcher.inside.safe_train_inside.protocol import VARIABLE, JobConfig, write_job_config
from launcher.run.attempt.environment import INSIDE
from tests.lab import PYTHON


def adding(text):
    return lambda old: lambda self: old(self) + text


def test_a_part_patches_once_and_comes_off_from_under_another():
    class Base:
        def word(self):
            return "x"

    class Child(Base):
        pass

    for by in "aab":
        patching.patch(Child, "word", adding(by), by)
    assert Child().word() == "xab"
    patching.undo("a")
    assert Child().word() == "xb"
    patching.undo("b")
    assert "word" not in vars(Child)


def test_what_the_job_put_on_top_survives_an_undo():
    class Thing:
        def word(self):
            return "x"

    patching.patch(Thing, "word", adding("c"), "c")
    Thing.word = adding("!")(Thing.word)
    patching.undo("c")
    assert Thing().word() == "xc!"


def run_with(lab, job_config):
    lab.write("train.py", "print(open('config.txt').read())")
    env = {VARIABLE: job_config, "PYTHONPATH": str(INSIDE), "RANK": "3"}
    process = lab.spawn([PYTHON, "train.py"], env=env)
    return process.pid, lab.finish(process)


def test_an_unknown_or_failing_order_is_named_and_the_next_still_holds(lab):
    config, copy = lab.write("config.txt", "old"), lab.write("copy.txt", "new")
    file = {"original": str(config), "names": [config.name], "copy": str(copy)}
    file["modified"] = config.stat().st_mtime_ns
    job_config = JobConfig(levitate=True, constants=[{}], files=[file], events=str(lab.folder / "notes"))
    pid, result = run_with(lab, write_job_config(job_config))
    assert result.out == "new\n"
    assert "`levitate`" in result.err
    assert "edits.constants could not be loaded" in result.err
    events = [json.loads(line) for line in (lab.folder / "notes").read_text().splitlines()]
    assert [(event["process"], event["rank"], event["time"] > 0) for event in events] == [(pid, 3, True)] * 2


def test_orders_of_another_version_are_refused_aloud(lab):
    lab.write("config.txt", "old")
    _, result = run_with(lab, "99 {}")
    assert (result.code, result.out) == (0, "old\n")
    assert "another version" in result.err
