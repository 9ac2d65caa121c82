"""Refuses each allocation of two training steps in turn, and counts how the trainings end."""

import collections
import gc
import json
import sys

import pool
import torch
from models import GPT, convolutions, images, tokens, train
from safe_train_inside.frameworks.torch.rescue import guard, saved
from torch import nn


def convnet():
    model = nn.Sequential(convolutions(3, 4, 1), nn.Dropout(0.2), nn.RReLU(), convolutions(4, 2, 1))
    return model, images(4, 6), torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, foreach=True)


def transformer():
    model = GPT(8, 1, 8)
    return model, tokens(4, 8, 8), torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)


def adam():
    """Updates that write to a list of tensors, and state that can be moved."""
    model = nn.Sequential(nn.Linear(32, 32, bias=False), nn.Linear(32, 32, bias=False))
    return model, (torch.randn(8, 32), torch.arange(8)), torch.optim.AdamW(model.parameters(), foreach=True)


def resizing():
    """Operators that make a tensor larger, or write into one that they are given."""

    def mix(_, given):
        x = given[0]
        total = torch.empty(0).resize_(x.shape).fill_(1).index_add_(0, torch.arange(8), x)
        return torch.cumsum(torch.mul(total, x, out=torch.empty(0)), 0, out=total)

    model = nn.Linear(32, 32, bias=False)
    model.register_forward_pre_hook(mix)
    return model, (torch.randn(8, 32), torch.arange(8)), torch.optim.SGD(model.parameters(), 0.1, 0.9)


class Outcome:
    """Not an `except`, which would be a script that handles its own errors."""

    name = ""

    def __enter__(self):
        return self

    def __exit__(self, kind, error, _):
        pool.library.torchpool_fail_in(0)
        if kind:
            self.name = "out of memory" if "out of memory" in str(error) else repr(error)
        return True


def attempt(build, nth, expected):
    pool.seed()
    gc.freeze()
    model, batch, optimiser = build()
    guard.needed, guard.count = False, 0  # as in a job that has had no shortage yet
    before, refusals = pool.library.torchpool_requests(), pool.library.torchpool_refusals()
    with Outcome() as outcome:
        pool.library.torchpool_fail_in(nth)
        train(model, [batch] * 2, optimiser)
    requests = pool.library.torchpool_requests() - before
    if outcome.name:
        return outcome.name, requests
    if pool.digest(model.state_dict()) != expected:
        return f"WRONG at {nth}", requests
    return "same" if pool.library.torchpool_refusals() > refusals else "not reached", requests


def reference(build):
    pool.bare()
    pool.seed()
    model, batch, optimiser = build()
    return {"digest": pool.digest(train(model, [batch] * 2, optimiser))}


def sweep(build, expected):
    requests = attempt(build, 0, expected)[1]
    outcomes = collections.Counter(attempt(build, nth, expected)[0] for nth in range(1, requests + 1))
    return {"outcomes": outcomes, "moved": saved.moved}


for name in sys.argv[1:]:
    free = pool.forked(reference, globals()[name])
    print(json.dumps([name, free, pool.forked(sweep, globals()[name], free["digest"])]), flush=True)
