"""Runs each attempt in a fork, with hooks of its own, so that the libraries are imported only once."""

import functools
import gc
import json
import os
import pickle
import sys
import tempfile
import traceback
from contextlib import chdir
from pathlib import Path

import torch
import torch._dynamo

INSIDE = str(Path(__file__).parents[3] / "launcher" / "inside")


def run_out_of_memory():
    torch.empty(2**40, dtype=torch.uint8, device="cuda")


def attempt(work, *, attempt_number=1, env=None, ranks=1, **job_config):
    """What `work` returned in the first rank, or None if it ran out of memory; and the events."""
    for name in ("result", "events", "meeting"):
        Path(name).unlink(missing_ok=True)
    gc.freeze()  # the libraries collect garbage, which would go through every module
    children = []
    for rank in range(ranks):
        children.append(os.fork())
        if not children[-1]:
            os.environ.update(env or {}, SAFE_TRAIN_ATTEMPT=str(attempt_number))
            os._exit(_child(work, job_config, rank, ranks))
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * ranks
    events = [*map(json.loads, Path("events").read_text().splitlines())] if job_config else []
    assert not [each for each in events if each["topic"] in ("trouble", "unavailable")], events
    return pickle.loads(Path("result").read_bytes()), events


def _child(work, job_config, rank, ranks):
    if ranks > 1:
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), MASTER_ADDR="127.0.0.1", MASTER_PORT="0")
        os.environ.update(WORLD_SIZE=str(ranks), LOCAL_WORLD_SIZE=str(ranks), TORCHELASTIC_RUN_ID="test")
        meeting = f"file://{os.path.abspath('meeting')}"
        torch.distributed.init_process_group("gloo", meeting, rank=rank, world_size=ranks)
    if job_config:
        sys.path.insert(0, INSIDE)
        import safe_train_inside
        from safe_train_inside.protocol import VARIABLE, JobConfig, write_job_config

        places = {"events": os.path.abspath("events"), "backup": os.path.abspath("backup")}
        os.environ[VARIABLE] = write_job_config(JobConfig(**places | job_config))
        safe_train_inside.install()
    try:
        result = work()
    except torch.OutOfMemoryError:
        result = None
    except BaseException:
        traceback.print_exc()
        return 1
    if not rank:
        Path("result").write_bytes(pickle.dumps(result))
    return 0


def weights(model):
    return torch.cat([each.detach().cpu().flatten().double() for each in model.state_dict().values()])


def distance(first, second):
    return float((first - second).abs().max())


def last(events, topic, remedy=None):
    return next(
        (each for each in reversed(events) if (each["topic"], each.get("remedy")) == (topic, remedy)), {}
    )


@functools.cache
def bare(work, ranks=1):
    with chdir(tempfile.mkdtemp(dir=".")):
        return attempt(work, ranks=ranks)[0]


def sliced(work, slices=3, **options):
    """How a training in slices differs from the plain one, and what was said of it."""
    plain = bare(work, options.get("ranks", 1))
    cut, events = attempt(work, watch=True, settings={"micro_batches": slices}, **options)
    applied, declined = (last(events, topic, "micro_batches") for topic in ("applied", "declined"))
    return {
        "same": distance(plain["weights"], cut["weights"]) < 1e-5,
        "logs": len(plain["logs"]) == len(cut["logs"]) and torch.allclose(plain["logs"], cut["logs"], 1e-4),
        "near": distance(plain["weights"], cut["weights"]) < 5e-3,
        "fidelity": applied.get("fidelity"),
        "say": declined.get("text") or applied.get("say"),
        "largest": cut["largest"],
        "examples": cut["examples"] / plain["examples"],
        "seen": [last(events, "training").get(key) for key in ("batch", "passes")],
        "remedies": last(events, "trained")["remedies"],
    }


def resumed(work, _dies_at, then=None, between=None, **options):
    """Likewise for a training that fails at a step and is started again. `then` changes the second start.

    The underscore keeps `_dies_at` from counting as a value in which the two trainings differ.
    """
    ranks = options.get("ranks", 1)
    assert attempt(functools.partial(work, _dies_at=_dies_at), watch=True, ranks=ranks)[0] is None
    if between:
        between()
    again, events = attempt(functools.partial(work, **then or {}), attempt_number=2, watch=True, **options)
    event = last(events, "resumed")
    return {
        "same": distance(bare(work, ranks)["weights"], again["weights"]) == 0,
        "steps": again["steps"],
        "from": event.get("step"),
        "fidelity": event.get("fidelity"),
        **again.get("more", {}),
    }


def healthy(work):
    watched, events = attempt(work, watch=True, in_place=[["micro_batches", "double"]])
    return {"same": distance(bare(work)["weights"], watched["weights"]) == 0, **last(events, "progress")}


def failed(work):
    _, events = attempt(work, watch=True)
    return {**last(events, "trained"), **last(events, "offer", "micro_batches")}


def main(cases):
    results = {}
    for name in sys.argv[1:]:
        os.mkdir(name)
        with chdir(name):
            results[name] = cases[name]()
    Path("results.json").write_text(json.dumps(results))
