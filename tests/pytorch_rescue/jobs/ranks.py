"""One of two ranks, each of which needs more than a card of 100 MiB."""

import os
import sys

import torch
import torch.distributed as dist
from forks import digest
from models import row, rows, train
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

rank = int(os.environ["LOCAL_RANK"])
torch.cuda.set_device(rank)
dist.init_process_group("gloo")
torch.manual_seed(0)
model = torch.nn.Sequential(*(row(8) for _ in range(4)))
if sys.argv[1] == "sharded":
    mesh = init_device_mesh("cuda", (2,))
    for part in *model, model:
        fully_shard(part, mesh=mesh)
else:
    model = torch.nn.parallel.DistributedDataParallel(model, [rank])
torch.manual_seed(rank)
train(model, lambda: rows(4))
print(digest([getattr(each, "to_local", each.detach)() for each in model.parameters()]) + "\n", end="")
dist.destroy_process_group()
