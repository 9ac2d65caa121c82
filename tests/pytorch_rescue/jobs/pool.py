"""Runs cases in forks of one process, so that PyTorch is imported once. Each begins with the hooks fresh."""

import ctypes
import gc
import hashlib
import json
import os
import random
import sys
import traceback

import torch
import torch._dynamo

library = ctypes.CDLL(None)
library.torchpool_forks_count()
# In 2.3 only the builds for CUDA have this function. The count follows the storage's pointer to its class.
if not hasattr(torch._C, "_storage_Use_Count"):
    torch._C._storage_Use_Count = lambda storage: ctypes.c_uint32.from_address(storage + 8).value


def limit(kib):
    library.torchpool_set_limit_kib(int(kib))


def seed():
    torch.manual_seed(0)
    random.seed(0)


def digest(value):
    """Of some tensors, and of where the random numbers stand."""
    limit(0)
    leaves = [*torch.utils._pytree.tree_leaves(value), torch.get_rng_state(), random.random()]
    flat = [each.detach().double().numpy().tobytes() if torch.is_tensor(each) else each for each in leaves]
    return hashlib.sha256(
        b"".join(each if isinstance(each, bytes) else repr(each).encode() for each in flat)
    ).hexdigest()


def forked(work, *arguments):
    """What `work` returns, which is a dictionary, or its error. With the process's id and the pool's peak."""

    def tell(answer):
        answer |= {"peak": library.torchpool_peak_kib(), "refusals": library.torchpool_refusals()}
        os.write(writing, json.dumps(answer).encode())
        os._exit(0)

    reading, writing = os.pipe()
    gc.freeze()  # or each search for a graph would look at all of PyTorch
    process = os.fork()
    if not process:
        seed()
        try:
            tell(work(*arguments))
        finally:  # an `except` would be a script that handles its own errors
            tell({"error": sys.exc_info()[0].__name__, "traceback": traceback.format_exc()})
    os.close(writing)
    with open(reading, "rb") as pipe:
        text = pipe.read()
    assert os.waitpid(process, 0)[1] == 0, "the case crashed"
    return json.loads(text) | {"process": process}


def bare():
    """Takes safe-train's hooks off in this process."""
    from safe_train_inside.frameworks.torch.rescue import passes

    passes.stop("this is the run to compare with")


def main(cases):
    """Each argument is CASE:SHARE. A case is run bare with no limit, and then in that share of its peak."""

    def run(name, kib):
        limit(kib) if kib else bare()
        return {"digest": digest(cases[name]())}

    for name, share in (each.split(":") for each in sys.argv[1:]):
        free = forked(run, name, 0)
        print(json.dumps([name, free, forked(run, name, free["peak"] * float(share))]), flush=True)
