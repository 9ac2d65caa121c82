"""The batch as real loaders are given it."""

import json

import pytest

from tests.lab import OOM, PYTHON, python_of

pytestmark = pytest.mark.slow

BATCH_ONLY = "resume: off\nladder: [{batch_size: halve, repeat: true}]"
TORCH = """
import torch
from torch.utils.data import DataLoader
import sizes

data = torch.ones(64, 4)
model = torch.nn.Linear(4, 1)
optimiser = torch.optim.SGD(model.parameters(), 0.01)

def load(shuffle):
    return DataLoader(data, len("x" * 16), shuffle)

def through(rows, most):
    loss = model(rows).sum()
    if len(rows) > most:
        raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {len(rows)} MiB.")
    return loss

first, second = load(True), load(False)
for rows in first:
    through(rows, sizes.training).backward()
    optimiser.step()
model.eval()
with torch.no_grad():
    for held_out in second:
        through(held_out, sizes.evaluation)
print(len(rows), len(held_out))
"""


def test_each_of_two_loaders_on_one_line_is_lowered_for_its_own_failure(lab):
    lab.ladder(BATCH_ONLY)
    lab.write("sizes.py", "training, evaluation, batch_size = 8, 4, 1000\nprint(end='' * batch_size)")
    lab.write("train.py", TORCH)
    result = lab.run("--", python_of("torch"), "train.py")
    assert (result.code, result.out) == (0, "8 4\n"), result.err
    assert result.each("settings")[-1] == {"batch_size": 8, "evaluation_batch_size": 4}
    assert "train.py:10 DataLoader(batch_size) 16 -> 8" in result.err


WORKER = f"""
import importlib, os, sys, uuid
name = "model_" + uuid.uuid4().hex
with open(name + ".py", "w") as file:
    file.write("from torch.utils.data.dataloader import DataLoader\\n" + os.environ["MODEL"])
importlib.invalidate_caches()
module = importlib.import_module(name)
os.remove(name + ".py")
batch = module.load(2 ** 4)
print(batch)
sys.exit({OOM!r} if batch > 8 else 0)
"""
STAND_IN = """
class DataLoader:
    def __init__(self, dataset, batch_size):
        self.batch_size = batch_size
class BatchSampler: pass
"""


def run_worker(lab, model, worker=WORKER):
    """The hooks know PyTorch's loader by its module's name, so a stand-in will do."""
    lab.ladder(BATCH_ONLY)
    lab.write("worker.py", worker)
    lab.write("site-packages/torch/utils/data/dataloader.py", STAND_IN)
    return lab.run("--", PYTHON, "worker.py", env={"PYTHONPATH": "site-packages", "MODEL": model})


def test_a_call_is_known_again_in_a_file_of_another_name(lab):
    result = run_worker(lab, "def load(size): return DataLoader([], size).batch_size")
    assert (result.code, result.out.split()) == (0, ["16", "8"]), result.err


def test_nothing_is_concluded_from_a_change_that_did_not_arrive(lab):
    moving = WORKER.replace(
        'os.environ["MODEL"]', '"\\n" * int(os.environ["SAFE_TRAIN_ATTEMPT"]) + os.environ["MODEL"]'
    )
    result = run_worker(lab, "def load(size): return DataLoader([], size).batch_size", moving)
    assert result.out.split() == ["16", "16"]
    assert "the loader was still given 16" in result.err
    assert "not the cause" not in result.err


def test_a_nested_flag_under_a_subcommand(lab):
    lab.write(
        "train.py",
        f"""
        import sys
        from jsonargparse import ArgumentParser
        fit, parser = ArgumentParser(), ArgumentParser()
        for name in ("data.batch" + "_size", "trainer.epochs"):
            fit.add_argument("--" + name, type=int, default=16)
        parser.add_subcommands().add_subcommand("fit", fit)
        given = parser.parse_args().fit.as_dict()
        print(*given["data"].values(), *given["trainer"].values())
        sys.exit({OOM!r} if max(given["data"].values()) > 8 else 0)
        """,
    )
    assert lab.run("--", python_of("torch"), "train.py", "fit").out == "16 16\n8 16\n"


def test_a_worker_that_dies_without_a_reason_is_tried_with_fewer(lab):
    lab.write(
        "train.py",
        """
        import os, torch
        class Rows(list):
            def __getitem__(self, index):
                return os._exit(1) if torch.utils.data.get_worker_info().num_workers > 1 else 0
        loader = torch.utils.data.DataLoader(Rows(range(8)), batch_size=4, num_workers=2)
        print([len(rows) for rows in loader], loader.num_workers)
        """,
    )
    result = lab.run("--", python_of("torch"), "train.py")
    assert (result.out, result.each("settings")) == ("[4, 4] 1\n", [{}, {"loader_workers": 1}]), result.err


KERAS = f"""
import json, numpy as np, tensorflow as tf

def fit(*args, most=64, **options):
    model = tf.keras.Sequential([tf.keras.layers.InputLayer((1,)), tf.keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    steps = []
    def check(epoch, logs):
        if 128 // len(steps) > most:
            raise RuntimeError({OOM!r}.replace("7,7", str(128 // len(steps))))
    def step(batch, logs):
        steps.append(batch)
    count = tf.keras.callbacks.LambdaCallback(on_batch_end=step, on_epoch_end=check)
    model.fit(*args, verbose=0, callbacks=[count], **options)
    return 128 // len(steps)

x = np.ones((128, 1), "float32")
first = fit(x, x, 4)
if tf.__version__ < "2":
    print(json.dumps([first, fit(x, x, most=16), fit(x, x, 128, most=16)]))
else:
    stream = tf.data.Dataset.from_tensor_slices((x, x)).batch(len("x" * 32))
    print(json.dumps([first, fit(stream, most=16), fit(x, x, most=16)]))
"""


@pytest.mark.tensorflow
@pytest.mark.parametrize("environment", ["main", "tf1"])
def test_keras_has_only_the_fits_lowered_that_fail(lab, environment):
    lab.ladder(BATCH_ONLY)
    lab.write("train.py", KERAS)
    result = lab.run("--", PYTHON if environment == "main" else python_of(environment), "train.py")
    assert result.code == 0, result.err
    assert json.loads(result.out) == [4, 8, 8]
