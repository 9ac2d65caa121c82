"""Runs cases in forks of one process, so that PyTorch is imported once. Each begins with the hooks fresh."""

import ctypes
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


def limit(kib):
    library.torchpool_set_limit_kib(int(kib))


def digest(value):
    """Of some tensors, and of where the random numbers stand."""
    limit(0)
    leaves = [*torch.utils._pytree.tree_leaves(value), torch.get_rng_state(), random.random()]
    flat = [each.detach().flatten().tolist() if torch.is_tensor(each) else each for each in leaves]
    return hashlib.sha256(repr(flat).encode()).hexdigest()


def forked(work, *arguments):
    """What `work` returns, which is a dictionary, or its error. With the process's id and the pool's peak."""

    def tell(answer):
        answer |= {"peak": library.torchpool_peak_kib(), "refusals": library.torchpool_refusals()}
        os.write(writing, json.dumps(answer).encode())
        os._exit(0)

    reading, writing = os.pipe()
    process = os.fork()
    if not process:
        torch.manual_seed(0)
        random.seed(0)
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
