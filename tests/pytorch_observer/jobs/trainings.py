"""Small trainings, each in a process of its own. They are forked, so that PyTorch is imported once."""

import atexit
import json
import os
import sys

import torch
import torch._dynamo
from torch import nn
from torch.nn.functional import cross_entropy, dropout
from torch.utils.data import DataLoader, TensorDataset


class Net(nn.Module):
    """It fails on a batch of 99."""

    def __init__(self, *extra):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(5, 7), *extra, nn.Linear(7, 3))

    def forward(self, x):
        if len(x) == 99:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return self.layers(x)


def start(*extra):
    model = Net(*extra)
    return model, torch.optim.SGD(model.parameters(), lr=0.25)


def loss(model, size=8):
    return cross_entropy(model(torch.ones(size, 5)), torch.zeros(size).long())


def update(model, optimiser, size=8):
    optimiser.zero_grad()
    loss(model, size).backward()
    optimiser.step()


def loader(count, size, **options):
    return DataLoader(TensorDataset(torch.ones(count, 5)), size, **options)


def evaluate(model, size):
    model.eval()
    try:
        with torch.no_grad():
            model(torch.ones(size, 5))
    finally:
        model.train()


def accumulating(scale, size=4):
    model, optimiser = start()
    for _ in range(2):
        for _ in range(3):
            scale(loss(model, size)).backward()
        optimiser.step()
        optimiser.zero_grad()


def epochs():
    model, optimiser = start(nn.BatchNorm1d(7), nn.Dropout())
    torch.optim.lr_scheduler.LinearLR(optimiser, 0.1)
    data = loader(20, 8, num_workers=1)
    for _ in range(3):
        for (x,) in data:
            update(model, optimiser, len(x))
        evaluate(model, 6)
    evaluate(model, 11)


def averaged():
    accumulating(lambda value: value / 3)


def summed():
    accumulating(lambda value: value)


def weighted():
    accumulating(lambda value: value + value)


def overflow():
    model, optimiser = start()
    scaler = torch.amp.GradScaler("cpu")
    for step in range(3):
        for _ in range(2):
            scaler.scale(loss(model) * (1 if step else float("inf")) / 2).backward()
        scaler.step(optimiser)
        scaler.update()
        optimiser.zero_grad(set_to_none=False)


def trial_pass():
    model, optimiser = start()
    model(torch.ones(1, 5))
    update(model, optimiser)


def by_hand():
    model = Net()
    for _ in range(5):
        model.zero_grad()
        loss(model).backward()


def functional_dropout():
    model, optimiser = start()
    model.register_forward_hook(lambda module, args, output: dropout(output))
    update(model, optimiser)


def sequence_first():
    model = nn.GRU(5, 3)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.25)
    model(torch.ones(35, 4, 5))[0].sum().backward()
    optimiser.step()


def two_optimisers():
    pairs = start(), start()
    for _ in range(4):
        for pair in pairs:
            update(*pair)


def compiled():
    model, optimiser = start()
    model = torch.compile(model, backend="eager")
    for _ in range(3):
        update(model, optimiser)


def dies_in_setup():
    start()
    raise torch.OutOfMemoryError("CUDA out of memory")


def dies_in_first_pass():
    model, optimiser = start(nn.BatchNorm1d(7))
    for _ in range(50):
        evaluate(model, 2)
    update(model, optimiser, 99)


def dies_in_teacher():
    teacher, _optimiser = Net().eval(), start()
    with torch.no_grad():
        teacher(torch.ones(99, 5))


def dies_in_evaluation():
    model, optimiser = start()
    for epoch in range(3):
        for _ in range(2):
            update(model, optimiser)
        evaluate(model, 99 if epoch else 4)


def dies_behind_transforms():
    model, optimiser = start()
    transform = nn.Identity()
    for size in (8, 99):
        model.train(size == 8)
        for _ in range(3000):
            transform(0)
        if model.training:
            update(model, optimiser)
        else:
            evaluate(model, size)


def dies_after_evaluation():
    model, optimiser = start()
    for size in (8, 99):
        update(model, optimiser, size)
        evaluate(model, 4)


def dies_without_no_grad():
    model, optimiser = start()
    for _ in range(2):
        update(model, optimiser)
        model.eval()(torch.ones(99, 5))


def dies_after_training():
    model, optimiser = start()
    for _ in range(5):
        update(model, optimiser)
    with torch.no_grad():
        model(torch.ones(99, 5))


def dies_in_a_handler():
    model, optimiser = start()
    try:
        for size in (8, 8, 99):
            update(model, optimiser, size)
    except torch.OutOfMemoryError:
        raise torch.OutOfMemoryError("again") from None


def dies_in_second_loop():
    model, optimiser = start()
    for _ in range(3):
        update(model, optimiser)
    for _ in range(2):
        for _ in loader(1, 1):
            update(model, optimiser)
        evaluate(model, 99)


def dies_with_no_training():
    evaluate(Net(), 99)


def hooks_come_off():
    model, optimiser = start()
    for _ in range(2):
        update(model, optimiser)
    assert nn.Module._compiled_call_impl is None
    assert torch.autograd.backward.__code__.co_filename == torch.autograd.__file__
    print("hooks are off", file=sys.stderr)


def flips_at_every_step():
    model, optimiser = start()
    for _ in range(1500):
        update(model, optimiser)
        evaluate(model, 4)


def name_for_a_child():
    for name in sys.argv[1:]:
        child = os.fork()
        if not child:
            return name
        print(json.dumps([name, child, os.waitpid(child, 0)[1]]), flush=True)
    os._exit(0)


try:
    globals()[name_for_a_child()]()
except torch.OutOfMemoryError:
    # As Python does for an error that ends it, without the second that its own ending takes.
    _, sys.last_value, sys.last_traceback = sys.exc_info()
atexit._run_exitfuncs()
os._exit(0)
