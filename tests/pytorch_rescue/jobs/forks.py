"""Runs each named case in a fork of its own, so that PyTorch is imported once. Each prints a line of JSON."""

import ctypes
import hashlib
import json
import multiprocessing
import os
import random
import sys

import torch
import torch._dynamo  # every optimiser imports it
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

NAMES = "card managed pinned card_peak managed_peak pinned_peak requests refusals waits copied near far"


def counts():
    """The simulator's, so far. Sizes are bytes."""
    read = ctypes.CDLL(os.environ["TORCHCUDA_RUNTIME"]).torchcuda_counts
    read.restype = ctypes.POINTER(ctypes.c_uint64 * 12)
    return dict(zip(NAMES.split(), read().contents, strict=True))


def count_steps():
    """A list that gets what each step added to the counts. `far_in_passes` leaves out the update."""
    steps, marks = [], [counts(), None]

    def before(*_):
        marks[1] = counts()

    def after(*_):
        now = counts()
        step = {name: now[name] - marks[0][name] for name in ("refusals", "waits", "copied", "far")}
        steps.append(step | {"far_in_passes": marks[1]["far"] - marks[0]["far"]})
        marks[0] = now

    register_optimizer_step_pre_hook(torch.compiler.disable(before))
    register_optimizer_step_post_hook(torch.compiler.disable(after))
    return steps


def digest(value):
    if isinstance(value, torch.nn.Module):
        value = value.state_dict()
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu().reshape(-1).contiguous()
        assert value.isfinite().all()
        return hashlib.sha1(value.view(torch.uint8).numpy()).hexdigest()
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return hashlib.sha1(" ".join(map(digest, items)).encode()).hexdigest()
    return repr(value)


def run(name, case):
    torch.manual_seed(0)
    random.seed(0)
    steps, outcome = count_steps(), {"name": name, "digest": None}
    try:
        outcome["digest"] = digest(case())
    finally:
        print(json.dumps(outcome | counts() | {"steps": steps}), flush=True)


def main(cases):
    for name in sys.argv[1:]:
        fork = multiprocessing.get_context("fork").Process(target=run, args=(name, cases[name]))
        fork.start()
        fork.join()
        if fork.exitcode:
            sys.exit(1)
