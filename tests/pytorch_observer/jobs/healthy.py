"""Prints a digest of the weights for each way of running PyTorch. Each begins with the hooks fresh."""

import copy
import hashlib
import io
import os
import pickle
import warnings

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(5, 7), nn.BatchNorm1d(7), nn.Dropout(), nn.Linear(7, 1))

    def forward(self, x):
        return self.layers(x)


class Broken(Net):
    def forward(self, x):
        x = self.layers[0](x)
        torch._dynamo.graph_break()
        self.layers[1].eval()
        return self.layers[3](self.layers[1](x))


def train(model, step=None, **options):
    optimiser = torch.optim.Adam(model.parameters(), 0.1)
    data = DataLoader(TensorDataset(torch.randn(16, 5)), 4, shuffle=True, **options)
    for _ in range(1 if options else 2):
        model.train()
        for (x,) in data:
            (step or plain_step)(model, optimiser, x)
        model.eval()
        with torch.no_grad():
            output = model(torch.ones(4, 5))
    return [*model.state_dict().values(), output, torch.rand(1)]


def plain_step(model, optimiser, x):
    optimiser.zero_grad()
    (model(x).square().mean() / 2).backward()
    optimiser.step()


def plain():
    return train(Net())


def compiled_model():
    return train(torch.compile(Net(), backend="aot_eager", fullgraph=True))


def compiled_in_place():
    model = Net()
    model.compile(backend="eager")
    return train(model)


def compiled_with_a_break():
    return train(torch.compile(Broken(), backend="eager"))


def compiled_step():
    return train(Net(), torch.compile(plain_step, backend="eager"))


def compiled_function():
    forward = torch.compile(
        lambda model, x: model.train()(x).square().mean(), backend="eager", fullgraph=True
    )

    def step(model, optimiser, x):
        forward(model, x).backward()
        optimiser.step()

    return train(Net(), step)


def functional():
    model = nn.Linear(5, 1)

    def loss(weights, x):
        return torch.func.functional_call(model, weights, (x,)).square().sum()

    def step(model, optimiser, x):
        each = torch.func.vmap(torch.func.grad(loss), (None, 0))(dict(model.named_parameters()), x)
        for name, weight in model.named_parameters():
            weight.grad = each[name].mean(0).detach()
        optimiser.step()

    return train(model, step)


def scripted():
    return train(torch.jit.script(Net()))


def traced():
    model = Net().eval()
    made = torch.jit.trace(model, torch.ones(4, 5))
    print(made.inlined_graph.str().count("aten::"), end=" ")
    return train(made)


def exported():
    model = Net().eval()
    print(torch.fx.symbolic_trace(model).code.count("\n"), end=" ")
    print(len(torch.export.export(model, (torch.ones(4, 5),)).graph.nodes), end=" ")
    return train(model)


def pickled():
    def step(model, optimiser, x):
        model(x).sum().backward()
        file = io.BytesIO()
        torch.save([model, optimiser], file)
        assert b"safe_train" not in file.getvalue()
        optimiser.step()

    return train(copy.deepcopy(pickle.loads(pickle.dumps(Net()))), step)


def checkpointed():
    def step(model, optimiser, x):
        for reentrant in (True, False):
            loss = torch.utils.checkpoint.checkpoint(
                lambda x: model(x).mean() / 2, x.requires_grad_(), use_reentrant=reentrant
            )
            loss.backward()
        optimiser.step()

    return train(Net(), step)


def lazy():
    return train(nn.LazyLinear(1))


def forked_workers():
    return train(Net(), num_workers=1, multiprocessing_context="fork")


def spawned_workers():
    return train(Net(), num_workers=1, multiprocessing_context="spawn")


def distributed():
    rank = int(not os.fork())
    torch.distributed.init_process_group(
        "gloo", f"file://{os.getcwd()}/{os.getpgid(0)}", rank=rank, world_size=2
    )
    torch.manual_seed(rank)
    result = train(nn.parallel.DistributedDataParallel(Net()))
    torch.distributed.barrier()
    if rank:
        os._exit(0)
    os.wait()
    return result


def run(name):
    torch.manual_seed(0)
    with warnings.catch_warnings(record=True) as warned:
        digest = hashlib.sha256(repr([tensor.tolist() for tensor in globals()[name]()]).encode()).hexdigest()
    counters = torch._dynamo.utils.counters
    compiler = counters["stats"]["unique_graphs"], sum(counters["graph_break"].values())
    print(name, digest, compiler, len(warned), flush=True)


if __name__ == "__main__":
    import sys

    import torch._dynamo
    import torch.utils.checkpoint

    for name in sys.argv[1:]:
        if not os.fork():
            run(name)
            os._exit(0)
        assert os.wait()[1] == 0, name
