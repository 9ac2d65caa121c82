"""Passes without gradients. Each gives its numbers, since slices may round in another way."""

import json
import random
import sys

import pool
import torch
import torch.nn.functional as F
from models import GPT, UNet, images, tokens, train
from torch import nn


class Wide(nn.Module):
    """One block, whose inside takes far more memory than its output. `twist` is done in the middle."""

    def __init__(self, twist=None):
        super().__init__()
        self.a, self.b = nn.Parameter(torch.randn(8, 2048)), nn.Parameter(torch.randn(2048, 4) / 50)
        self.twist, self.calls = twist, 0

    def forward(self, x):
        x = (self.twist(self, x) if self.twist else x) @ self.a
        return (x.sin() * x.cos()) @ self.b


def wide(twist):
    return Wide(twist).eval()(torch.randn(96, 8))


def unet():
    return UNet().eval()(images(32, 16)[0])


def gpt_twice():
    model = GPT(depth=2).eval()
    with torch.inference_mode():
        return [model(tokens(count, 16, 64)[0]).sum(1) for count in (61, 64)]


def sequence_first():
    model = nn.TransformerEncoderLayer(8, 2, 512).eval()
    return model(torch.randn(20, 24, 8), src_key_padding_mask=torch.rand(24, 20) > 0.9)


def with_its_loss():
    """The whole cannot be sliced, since it returns a mean. Its inner block can."""

    class Judged(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Sequential(Wide())

        def forward(self, x, labels):
            scores = self.body(x)
            return {"loss": F.cross_entropy(scores, labels), "scores": scores}

    return Judged().eval()(torch.randn(96, 8), labels=torch.randint(4, (96,)))


def after_training():
    model = UNet(8)
    with torch.enable_grad():
        train(model, [images(2, 16)] * 2)
    return model.eval()(images(96, 16)[0])


def batch_statistics():
    return wide(lambda _, x: x - x.mean(0))


def faint_coupling():
    return wide(lambda _, x: x + 1e-5 * x.roll(1, 0))


def one_outlier():
    """Only the slice that holds it would be scaled."""
    x = torch.rand(96, 8)
    x[50] *= 9
    return Wide(lambda _, x: x / x.max().clamp(min=1)).eval()(x)


def by_position():
    return wide(lambda _, x: x + torch.arange(len(x))[:, None])


def by_batch_size():
    return wide(lambda _, x: x / len(x))


def random_numbers():
    return wide(lambda _, x: x + 0 * torch.rand(1))


def pythons_random_numbers():
    return wide(lambda _, x: x + 0 * random.random())


def writes_its_input():
    return wide(lambda _, x: x.mul_(2))


def counts_calls():
    def twist(model, x):
        model.calls += 1
        return x

    return wide(twist)


def collects():
    kept = []
    return wide(lambda _, x: kept.append(x * 2) or x)


def hooked():
    model, sizes = Wide().eval(), []
    model.register_forward_pre_hook(lambda _, given: sizes.append(len(given[0])))
    return model(torch.randn(96, 8))


def talks_to_ranks():
    def twist(_, x):
        torch.distributed.all_reduce(torch.ones(1))
        return x

    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    return wide(twist)


def run(name, limit):
    if not limit:
        pool.bare()
    pool.limit(limit)
    with torch.no_grad():
        leaves = torch.utils._pytree.tree_leaves(globals()[name]())
    return {"numbers": [number for each in leaves for number in each.flatten().tolist()]}


if __name__ == "__main__":
    for name in sys.argv[1:]:
        whole = pool.forked(run, name, 0)
        sliced = pool.forked(run, name, whole["peak"] / 2)
        expected, got = whole.pop("numbers"), sliced.pop("numbers", None)
        if got:
            distance = max(abs(a - b) for a, b in zip(expected, got, strict=True))
            sliced["distance"] = distance / max(map(abs, expected))
        print(json.dumps([name, whole, sliced]), flush=True)
