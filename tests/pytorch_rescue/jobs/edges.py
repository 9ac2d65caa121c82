"""Jobs at the edges of the rescue, for a card of 100 MiB."""

import itertools
import os

import forks
import torch
from models import images, row, rows, train
from torch import nn


def block(mib):
    return torch.empty(mib << 20, dtype=torch.uint8, device="cuda")


def fits():
    return train(row(6), lambda: rows(4))


def fits_once_the_cache_is_emptied():
    small = [block(12) for _ in range(7)]
    del small
    return block(90).fill_(1)[:8]


def convolves():
    """With TORCHCUDA_WORKSPACES_MIB, the first plan's workspace is too large."""
    return train(nn.Conv2d(3, 2, 1), images)


def finds_its_batch():
    class TooLarge(Exception):
        pass

    def probe(mib):
        try:
            train(row(6), lambda: rows(mib), 1)
        except torch.OutOfMemoryError:
            raise TooLarge from None

    for mib in (2**power for power in itertools.count(2)):
        try:
            probe(mib)
        except TooLarge:
            break
    return train(row(6), lambda: rows(mib / 4)), mib


def skips_batches():
    model = row(6)
    optimiser = torch.optim.SGD(model.parameters(), 0.1)
    for mib in 1, 14, 1, 14, 1:
        try:
            train(model, lambda: rows(mib), 1, optimiser)  # noqa: B023
        except RuntimeError:
            continue
    return model


def far_too_large():
    return [block(50) for _ in range(8)]


def leaks():
    model, kept = row(4), []
    optimiser = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(200):
        train(model, lambda: rows(1), 1, optimiser)
        kept.append(model(rows(2)[0]).mean())


def deep():
    return train(row(40), lambda: rows(3))


def pins_its_batches():
    model, sizes = row(40), iter([3, 3, 3.1, 12])
    train(model, lambda: [each.cpu().pin_memory().cuda() for each in rows(next(sizes))])
    return model, torch.ones(16 << 20).pin_memory().sum()


def does_not_repeat_itself():
    """An operator that gives other numbers each time, as one with a race would."""
    block(1)  # the simulator's own operators come first
    library, calls = torch.library.Library("aten", "IMPL"), itertools.count()
    library.impl("tanh", lambda x: x.sigmoid() + next(calls) * 1e-6, "CUDA")
    return deep()


def after_a_starved_cudnn():
    if os.environ.get("SAFE_TRAIN_ATTEMPT") == "1":
        raise RuntimeError("cuDNN error: CUDNN_STATUS_ALLOC_FAILED")
    return train(row(20), lambda: rows(3))


if __name__ == "__main__":
    forks.main(globals())
