"""Runs the cases of a job in jobs/ under a bounded pool."""

import json
from dataclasses import dataclass
from pathlib import Path

from launcher.inside.safe_train_inside.protocol import VARIABLE, JobConfig, write_job_config
from launcher.run.attempt.environment import INSIDE
from tests.lab import ROOT, python_of

JOBS = Path(__file__).with_name("jobs")
ENVIRONMENTS = ["torch", "torch-old"]
IN_PLACE = [["inference_slices", True], ["offload", True], ["recompute", True]]
ONE_THREAD = {"OMP_NUM_THREADS": "1"}


@dataclass
class Case:
    bare: dict
    hooked: dict
    events: list

    @property
    def same(self):
        return "digest" in self.bare and self.hooked.get("digest") == self.bare["digest"]

    def latest(self, topic, field):
        return {event["remedy"]: event.get(field) for event in self.events if event["topic"] == topic}

    @property
    def applied(self):
        return self.latest("applied", "say")

    @property
    def refusals(self):
        return self.latest("offer", "refusal")


def command(job, *arguments, environment="torch"):
    pool = ROOT / "tests" / "torchpool" / "torchpool"
    return [str(pool), "0", "--", python_of(environment), str(JOBS / job), *map(str, arguments)]


def in_share(share, names):
    return [f"{name}:{share}" for name in names]


def read(result, events=()):
    assert result.code == 0, result.err
    assert "warning" not in result.err.lower(), result.err
    return {
        name: Case(bare, hooked, [event for event in events if event["process"] == hooked["process"]])
        for name, bare, hooked in map(json.loads, result.out.splitlines())
    }


def run(lab, job, arguments, environment="torch", **job_config):
    """With no launcher, so that each case's own events can be read."""
    events = lab.folder / "notes"
    job_config = JobConfig(**{"watch": True, "in_place": IN_PLACE, "events": str(events)} | job_config)
    env = {VARIABLE: write_job_config(job_config), "PYTHONPATH": str(INSIDE)} | ONE_THREAD
    result = lab.finish(lab.spawn(command(job, *arguments, environment=environment), env=env))
    cases = read(result, [json.loads(line) for line in events.read_text().splitlines()])
    assert len(cases) == len(arguments)
    return cases
