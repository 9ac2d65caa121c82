"""Runs the named cases of a job on a simulated card, and reads what each printed."""

import json
from pathlib import Path

JOBS = Path(__file__).with_name("jobs")
MIB = 1 << 20
SMALL, LARGE = "100", "100000"


def outcomes(result):
    """Of the last attempt."""
    lines = [json.loads(line) for line in result.out.splitlines() if line.startswith('{"name"')]
    return {each["name"]: each for each in lines}


def bare(lab, job, names, card=LARGE, environment="torch", env=None):
    python = lab.cuda(card, environment=environment)
    result = lab.finish(lab.spawn([python, JOBS / job, *names], env=env))
    assert result.code == 0, result.err
    return outcomes(result)


def watched(lab, job, names, *options, card=SMALL, environment="torch", env=None):
    python = lab.cuda(card, environment=environment)
    return lab.run(*options, "--", python, JOBS / job, *names, env=env)


def digests(seen):
    return {name: each["digest"] for name, each in seen.items()}


def check_same(lab, job, names, result, **options):
    """That the run has finished with the bits of a card that is large enough, and says so."""
    assert result.code == 0, result.err
    assert digests(outcomes(result)) == digests(bare(lab, job, names, **options))
    assert result.record["fidelity"] == "exact", result.err
    assert not [event for events in result.each("notes") for event in events if event["topic"] == "trouble"]
