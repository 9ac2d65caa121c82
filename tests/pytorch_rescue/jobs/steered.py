"""Trainings in circumstances that the CPU does not bring about by itself, and that must not be rescued."""

import contextlib
import itertools
import types
import warnings

import pool
import torch
import torch.nn.functional as F
from models import GPT, tokens, train
from safe_train_inside.frameworks.torch.rescue import card, guard, passes, recomputing, remedies, tape
from torch import nn


def timed_by(cost):
    """Fifteen steps, on a clock by which each takes `cost()`."""
    times = itertools.accumulate(cost() for _ in itertools.count())
    recomputing.card = types.SimpleNamespace(finish=lambda: vars(clock).update(now=next(times)))
    clock = recomputing.time = types.SimpleNamespace(now=0, monotonic=lambda: clock.now)
    return train(GPT(depth=5), (tokens(8) for _ in range(15)))


def slow_transfers():
    return timed_by(lambda: 1 if recomputing._pace.recomputing else 2)


def fast_transfers():
    return timed_by(lambda: 3 if recomputing._pace.recomputing else 2)


def no_room_to_recompute():
    def play(self, wanted, real=tape.Tape.play):
        if torch._C._current_graph_task_id() != -1:
            torch.empty(1 << 30)
        return real(self, wanted)

    tape.Tape.play = play
    return slow_transfers()


def neighbour():
    """Another program takes memory once the guard has come off, and the card's figures show it."""
    model, free = GPT(depth=4), [1 << 40]
    card.room = lambda _: (free[0], pool.library.torchpool_peak_kib())

    def batches():
        yield from (tokens(8) for _ in range(22))
        assert not guard.left
        free[0], passes.due = pool.library.torchpool_peak_kib() / 2, 0
        pool.limit(0 if passes.stopped else free[0])
        yield from (tokens(8) for _ in range(2))

    return train(model, batches())


def late_unseen_kernel():
    """It does nothing while the block is being checked."""
    model, calls = GPT(), itertools.count()

    def negate(_, given, out):
        out.detach().numpy()[...] *= 1 if next(calls) < 2 else -1

    model.layers[2].mlp[0].register_forward_hook(negate)
    remedies.recompute.ordered = True
    return train(model, (tokens() for _ in range(3)))


def changed_in_place():
    """Autograd's own check must hold for a tensor that we look after."""
    model = GPT()
    x = early = model.words(tokens()[0]).exp()
    x = model.layers[0](x * 1)
    for layer in model.layers[1:]:
        x = layer(x)
    early.detach().add_(1)
    x.sum().backward()


def sharded():
    warnings.filterwarnings("ignore", "FSDP2-wrapped")
    from torch.distributed.fsdp import fully_shard

    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    fully_shard(GPT())(tokens()[0]).sum().backward()


def deepspeed():
    class DeepSpeedEngine(nn.Sequential):
        """Only its name is real."""

    return train(DeepSpeedEngine(GPT()), [tokens()])


def cuda_graph():
    with contextlib.suppress(AttributeError, RuntimeError, TypeError):  # there is no card
        torch.cuda.CUDAGraph.capture_begin(None)
    return train(GPT(), [tokens()])


def one_large_operator():
    x = torch.randn(512, 8)
    return F.relu(nn.Linear(8, 4096)(x)).sum().item()


if __name__ == "__main__":
    pool.main(globals())
