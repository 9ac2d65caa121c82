"""script.py CASE KIB...   A job as a user starts it. It prints a digest of its weights, and its peak."""

import json
import sys

import pool
import torch
from models import GPT, tokens, train
from torch import nn


def small(kib):
    pool.limit(kib)
    return train(GPT(depth=4), [tokens(2)] * 2)


def large(kib):
    pool.limit(kib)
    return train(GPT(depth=4), [tokens(16)] * 2)


def quick(kib):
    """Its steps go on until the hooks have come off. Only its evaluation is large."""
    model = nn.Sequential(nn.Linear(1, 512), nn.Linear(512, 1))
    optimiser, x = torch.optim.SGD(model.parameters(), 0), torch.ones(1, 1)
    while nn.Module.__call__ is not nn.Module._wrapped_call_impl:
        model(x).backward()
        optimiser.step()
    pool.limit(kib)
    with torch.no_grad():
        return model.eval()(torch.randn(4096, 1))


def broken_handler(kib):
    try:
        return large(kib)
    except torch.OutOfMemoryError:
        return GPT().use_checkpointing()


def crowded(kib):
    """Memory is taken late and with no sign, and the host has none to spare."""

    def batches():
        yield from [tokens(8)] * 22
        pool.limit(kib)
        yield tokens(8)

    if kib:
        sys.modules["safe_train_inside.frameworks.torch.rescue.host"].spare = lambda: 0
    return train(GPT(), batches())


def compiled(kib):
    pool.limit(kib)
    model = nn.Sequential(*(layer for _ in range(10) for layer in (nn.Linear(32, 32), nn.GELU())))
    batch = torch.randn(2048, 32), torch.randint(32, (2048,))
    return train(torch.compile(model, backend="aot_eager"), [batch] * 2)


for name, kib in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
    pool.seed()
    pool.library.torchpool_reset_peak()
    digest = pool.digest(globals()[name](float(kib)))
    print(json.dumps({"digest": digest, "peak": pool.library.torchpool_peak_kib()}), flush=True)
