"""The job of scripts/benchmark-pytorch and scripts/gpu-check. It runs on a card, or under tests/torchpool."""

import argparse
import ctypes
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

STEPS, TIMED = 20, 5  # safe-train has chosen between its remedies by the 15th

parser = argparse.ArgumentParser()
parser.add_argument("model", choices=["gpt", "unet"])
parser.add_argument("--batch-size", type=int, default=16)
parser.add_argument("--examples", type=int, default=16 * STEPS)
parser.add_argument("--mib", type=float, default=0, help="the memory that it may use")
parser.add_argument("--way", choices=["plain", "checkpoint", "accelerate", "evaluate"], default="plain")
parser.add_argument("--reference", help="a file for the result, or to compare with if it is there")
args = parser.parse_args()

on_card = torch.cuda.is_available()
device = "cuda" if on_card else "cpu"
pool = None if on_card else ctypes.CDLL(None)
torch.use_deterministic_algorithms(on_card, warn_only=True)


def limit(mib):
    if on_card:
        total = torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction(mib * 2**20 / total or 1.0)
    else:
        pool.torchpool_set_limit_kib(int(mib * 1024))


def examples(start, count):
    """Each is the same whatever the batch."""
    rows = []
    for number in range(start, start + count):
        dice = torch.Generator().manual_seed(number)
        if args.model == "gpt":
            rows.append(torch.randint(256, (2, 128), generator=dice))
        else:
            image = torch.randn(3, 48, 48, generator=dice)
            rows.append((image, (image[0] > 0).long()))
    return [torch.stack([row[part] for row in rows]).to(device) for part in (0, 1)]


def build():
    torch.manual_seed(0)
    model = models.GPT(96, 8, 256) if args.model == "gpt" else models.UNet()
    if args.way == "checkpoint":
        for block in model.layers if args.model == "gpt" else [*model.down, *model.up]:
            block.forward = partial(checkpoint, block.forward, use_reentrant=False)
    return model


def numbers(model):
    return torch.cat(
        [each.flatten().cpu() for each in model.state_dict().values() if each.is_floating_point()]
    )


def run(batch):
    model, times, outputs = build().to(device), [], []
    optimiser = torch.optim.Adam(model.parameters())
    for start in range(0, args.examples - batch + 1, batch):
        x, y = examples(start, batch)
        began = time.perf_counter()
        if args.way == "evaluate":
            with torch.no_grad():
                outputs.append(model.eval()(x).flatten(1).mean(1).cpu())
        else:
            models.train(model, [(x, y)], optimiser)
        if on_card:
            torch.cuda.synchronize()
        times.append((time.perf_counter() - began) / batch)
    peak = torch.cuda.max_memory_allocated() / 2**20 if on_card else pool.torchpool_peak_kib() / 1024
    limit(0)
    figures = {"batch": batch, "mib": peak, "step": statistics.median(times[-TIMED:])}
    return figures, torch.cat(outputs) if outputs else numbers(model)


limit(args.mib)
if args.way == "accelerate":
    from accelerate.utils import find_executable_batch_size

    figures, result = find_executable_batch_size(run, args.batch_size)()
else:
    figures, result = run(args.batch_size)

if not os.path.exists(args.reference):
    torch.save(result, args.reference)
expected = torch.load(args.reference)
origin = 0 if args.way == "evaluate" else numbers(build())
print(json.dumps({**figures, "distance": float((result - expected).norm() / (expected - origin).norm())}))
