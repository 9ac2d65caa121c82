"""Runs each attempt in a fork, with hooks of its own, so that the libraries are imported only once."""

import gc
import json
import os
import pickle
import sys
import traceback
from pathlib import Path

import torch
import torch._dynamo

FULL = "CUDA out of memory. Tried to allocate 2.00 GiB"


def attempt(work, *, number=1, env=None, ranks=1, **job_config):
    """What `work` returned in the first rank, or None if it ran out of memory; and the events."""
    for name in ("result", "notes", "meeting"):
        Path(name).unlink(missing_ok=True)
    gc.freeze()  # the libraries collect garbage, which would go through every module
    children = []
    for rank in range(ranks):
        children.append(os.fork())
        if not children[-1]:
            os.environ.update(env or {}, SAFE_TRAIN_ATTEMPT=str(number))
            os._exit(_child(work, job_config, rank, ranks))
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * ranks
    events = [*map(json.loads, Path("notes").read_text().splitlines())] if job_config else []
    assert not [event for event in events if event["topic"] == "trouble"], events
    return pickle.loads(Path("result").read_bytes()), events


def _child(work, job_config, rank, ranks):
    if ranks > 1:
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), MASTER_ADDR="127.0.0.1", MASTER_PORT="0")
        os.environ.update(WORLD_SIZE=str(ranks), LOCAL_WORLD_SIZE=str(ranks), TORCHELASTIC_RUN_ID="test")
        meeting = f"file://{os.path.abspath('meeting')}"
        torch.distributed.init_process_group("gloo", meeting, rank=rank, world_size=ranks)
    if job_config:
        sys.path.insert(0, str(Path(__file__).parents[3] / "launcher" / "inside"))
        import safe_train_inside
        from safe_train_inside.protocol import VARIABLE, JobConfig, write_job_config

        places = {"events": os.path.abspath("notes"), "backup": os.path.abspath("backup")}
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
    return torch.cat([each.detach().flatten().double() for each in model.state_dict().values()])


def distance(first, second):
    return float((first - second).abs().max())


def events(events, topic, remedy=None):
    """The last one."""
    return next((n for n in reversed(events) if n["topic"] == topic and n.get("remedy") == remedy), {})


def sliced(work, slices=3, **options):
    """How a training in slices differs from the plain one, and what was said of it."""
    plain, _ = attempt(work, ranks=options.get("ranks", 1))
    cut, events = attempt(work, watch=True, settings={"micro_batches": slices}, **options)
    applied, declined = (events(events, topic, "micro_batches") for topic in ("applied", "declined"))
    return {
        "same": distance(plain["weights"], cut["weights"]) < 1e-5,
        "logs": len(plain["logs"]) == len(cut["logs"]) and torch.allclose(plain["logs"], cut["logs"], 1e-4),
        "near": distance(plain["weights"], cut["weights"]) < 5e-3,
        "fidelity": applied.get("fidelity"),
        "say": applied.get("say") or declined.get("text"),
        "largest": cut["largest"],
        "seen": [events(events, "training").get(key) for key in ("batch", "passes")],
    }


def resumed(work, dies_at, then=None, between=None, **options):
    """Likewise for a training that fails at a step and is started again. `then` changes the second start."""
    home, ranks = os.getcwd(), options.get("ranks", 1)
    os.mkdir("plain"), os.chdir("plain")
    plain, _ = attempt(work, ranks=ranks)
    os.chdir(home)
    assert attempt(lambda: work(dies_at=dies_at), watch=True, ranks=ranks)[0] is None
    if between:
        between()
    again, events = attempt(lambda: work(**then or {}), number=2, watch=True, **options)
    event = events(events, "resumed")
    return {
        "same": distance(plain["weights"], again["weights"]) == 0,
        "steps": again["steps"],
        "from": event.get("step"),
        "fidelity": event.get("fidelity"),
        "say": event.get("say"),
        **again.get("more", {}),
    }


def healthy(work):
    bare, _ = attempt(work)
    remedies = [
        ["inference_slices", True],
        ["offload", True],
        ["recompute", True],
        ["micro_batches", "double"],
    ]
    watched, events = attempt(work, watch=True, in_place=remedies)
    return {"same": distance(bare["weights"], watched["weights"]) == 0, **events(events, "progress")}


def main(cases):
    home, results = os.getcwd(), {}
    for name in sys.argv[1:]:
        os.mkdir(f"{home}/{name}"), os.chdir(f"{home}/{name}")
        results[name] = cases[name]()
    Path(home, "results.json").write_text(json.dumps(results))
