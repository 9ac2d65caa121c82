"""Small jobs that are built at random from awkward parts. Each case is named by its seed."""

import itertools
import os
import random
import sys
from functools import partial

import forks
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

ROWS, WIDTH = 8192, 16  # half a MiB for each activation


class Part(nn.Module):
    def __init__(self, work):
        super().__init__()
        self.work, self.calls, self.noise = work, 0, np.empty(WIDTH, "float32")
        self.register_buffer("average", torch.zeros(WIDTH))

    def forward(self, x):
        self.calls += 1
        return self.work(self, x)


def refills_a_buffer(part, x):
    part.noise[:] = np.random.randn(WIDTH)
    return x * torch.from_numpy(part.noise).cuda().sigmoid()


def keeps_an_average(part, x):
    out = x * (1 + part.average.clone())
    part.average.lerp_(x.detach().mean(0), 0.1)
    return out


def writes_to_data(part, x):
    out = x.sin()
    x.data.mul_(0.9)
    return out


LAYERS = [
    partial(nn.LazyLinear, WIDTH),
    partial(nn.BatchNorm1d, WIDTH),
    partial(nn.LayerNorm, WIDTH),
    partial(nn.Dropout, 0.1),
    nn.GELU,
    lambda: nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(True)),
    lambda: nn.utils.spectral_norm(nn.Linear(WIDTH, WIDTH)),
    partial(Part, lambda part, x: (x * (1 + part.calls / 10)).tanh()),
    partial(Part, lambda part, x: x.cos() if random.random() < 0.5 else x.sin()),
    partial(Part, lambda part, x: x.masked_fill(x.detach() < -0.5, 0).sigmoid()),
    partial(Part, lambda part, x: x.softmax(0) * ROWS),
    partial(Part, lambda part, x: x * torch.rand_like(x)),
    partial(Part, lambda part, x: checkpoint(torch.tanh, x, use_reentrant=False)),
    *(partial(Part, work) for work in (refills_a_buffer, keeps_an_average, writes_to_data)),
]
LOSSES = [
    lambda out, y, step: F.cross_entropy(out, y, ignore_index=0),
    lambda out, y, step: out[y > 4].square().mean(),
    lambda out, y, step: 1 - out.sigmoid()[:, 0].mul(y).sum() / (out.sigmoid().sum() + y.sum()),
    lambda out, y, step: F.cross_entropy(out, y) + (out.var(0).mean() if step > 1 else 0),
]
OPTIMISERS = [torch.optim.Adam, torch.optim.RMSprop, partial(torch.optim.SGD, momentum=0.9)]


def unguarded(step):
    return step()


def general(step):
    try:
        return step()
    except Exception:
        return None


def for_memory(step):
    try:
        return step()
    except torch.OutOfMemoryError:
        return None


def job(seed):
    dice, guard = random.Random(seed), globals()[os.environ["HANDLER"]]
    np.random.seed(seed)
    stages = [
        (dice.choice(LAYERS)(), nn.Linear(WIDTH, WIDTH), nn.Tanh(), nn.Linear(WIDTH, WIDTH))
        for _ in range(10)
    ]
    model = nn.Sequential(*itertools.chain(*stages)).cuda()
    loss, optimiser = dice.choice(LOSSES), dice.choice(OPTIMISERS)(model.parameters(), lr=1e-2)
    passes, losses = dice.choice([1, 2]), []

    def step(number):
        optimiser.zero_grad()
        for _ in range(passes):
            x, y = torch.randn(ROWS, WIDTH, device="cuda"), torch.randint(WIDTH, (ROWS,), device="cuda")
            value = loss(model(x + len(os.listdir("data"))), y, number)
            value.backward()
            losses.append(value.item())
        optimiser.step()

    for number in range(4):
        guard(partial(step, number))
    calls = [getattr(layer, "calls", 0) for layer in model]
    weights = [each for each in model.state_dict().values() if not nn.parameter.is_lazy(each)]
    return weights, losses, calls, random.random(), np.random.rand(), torch.cuda.get_rng_state()


if __name__ == "__main__":
    if os.environ["MOVES"]:  # as a script does that sets some of its data aside for validation
        os.renames(f"data/{min(os.listdir('data'))}", f"aside/{len(os.listdir('data'))}")
    forks.main({name: partial(job, int(name)) for name in sys.argv[1:]})
