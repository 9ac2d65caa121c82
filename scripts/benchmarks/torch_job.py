"""The job of scripts/benchmark-pytorch and scripts/gpu-check. It runs on a card, real or simulated."""

import argparse
import contextlib
import json
import os
import statistics
import sys
import time
from functools import partial
from pathlib import Path

os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # so that two runs on a card agree
sys.path.append(str(Path(__file__).resolve().parents[2] / "tests" / "pytorch_rescue" / "jobs"))

import models
import torch
from torch.utils.checkpoint import checkpoint

SETTLED = 3  # the last steps

parser = argparse.ArgumentParser()
parser.add_argument("model", choices=["gpt", "unet"])
parser.add_argument("--batch-size", type=int, default=64)
parser.add_argument("--steps", type=int, default=64, help="enough for safe-train to choose its remedy")
parser.add_argument("--leave-mib", type=int, help="first fill the card, until only this is free")
parser.add_argument("--way", choices=["plain", "save_on_cpu", "checkpoint"], default="plain")
parser.add_argument("--reference", help="a file for the weights, or to compare with if it is there")
args = parser.parse_args()


def weights(model):
    return torch.cat(
        [each.flatten().cpu() for each in model.state_dict().values() if each.is_floating_point()]
    )


def batch():
    return (
        models.tokens(2 * args.batch_size, 64, 256)
        if args.model == "gpt"
        else models.images(args.batch_size, 48)
    )


torch.use_deterministic_algorithms(True, warn_only=True)
torch.utils.deterministic.fill_uninitialized_memory = False
torch.manual_seed(0)
model = (models.GPT(64, 12, 256) if args.model == "gpt" else models.UNet(depth=5)).cuda()
if args.way == "checkpoint":
    for block in model.layers if args.model == "gpt" else [*model.down, *model.up]:
        block.forward = partial(checkpoint, block.forward, use_reentrant=False)
filling = 0
if args.leave_mib:
    models.train(models.UNet(), partial(models.images, 2), 1)  # the libraries take their share first
    torch.cuda.empty_cache()
    filling = torch.cuda.mem_get_info()[0] - (args.leave_mib << 20)
    filler = torch.empty(filling, dtype=torch.uint8, device="cuda")

counted = []
if "TORCHCUDA_RUNTIME" in os.environ:
    import forks

    counted = forks.count_steps()
first, optimiser, times = weights(model), torch.optim.Adam(model.parameters()), []
torch.manual_seed(1)
for _ in range(args.steps):
    began = time.perf_counter()
    with torch.autograd.graph.save_on_cpu(True) if args.way == "save_on_cpu" else contextlib.nullcontext():
        models.train(model, batch, 1, optimiser)
    torch.cuda.synchronize()
    times.append(time.perf_counter() - began)

if not os.path.exists(args.reference):
    torch.save(weights(model), args.reference)
expected = torch.load(args.reference, weights_only=True)
figures = {
    "mib": (torch.cuda.max_memory_allocated() - filling) / 2**20,
    "step": statistics.median(times[-SETTLED:]),
    "distance": float((weights(model) - expected).norm() / (expected - first).norm()),
    "counts": counted,
}
print(json.dumps(figures))
