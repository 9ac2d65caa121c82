"""Trains bare, and then once without each private name: without.py INSIDE

names.json has the names, each with the settings of a rung.
A library that really lost a name would break itself. So the hooks are made to ask for another one, which to
them is the same as a renaming. Each training is a fork that installs its own hooks. It runs on Python 3.7.
"""

import gc
import importlib
import json
import os
import re
import sys
import traceback
from importlib.machinery import SourceFileLoader
from pathlib import Path

INSIDE, NAMES = sys.argv[1], json.loads(Path("names.json").read_text())
# The hooks also use public things that are called so. These are really taken out of their modules.
DELETED = ("FileIO", "Model")


def lightning():
    import lightning.pytorch as pl
    import torch

    class Net(pl.LightningModule):
        def training_step(self, x):
            return torch.nn.functional.cross_entropy(self.layer(x), x.argmax(1)) / 2

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    torch.manual_seed(0)
    model = Net()
    model.layer = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Dropout())
    loader = torch.utils.data.DataLoader(torch.randn(12, 4), 4, shuffle=True, num_workers=1)
    pl.Trainer(max_epochs=1, enable_progress_bar=False, enable_model_summary=False).fit(model, loader)
    return [each.tolist() for each in model.parameters()]


def keras():
    import numpy as np
    import tensorflow as tf

    given = tf.keras.Input((2,))
    model = tf.keras.Model(given, tf.keras.layers.Dense(1, kernel_initializer="ones")(given))
    model.compile("sgd", "mse")
    x = np.linspace(0, 1, 16, dtype="float32").reshape(8, 2)
    model.fit(x, x[:, :1], batch_size=4, epochs=2, shuffle=False, verbose=0)
    return model.predict(x, batch_size=4, verbose=0).tolist()


def jax():
    import jax

    return float(jax.grad(jax.numpy.tanh)(0.5))


def training_for(name):
    """With the modules that it needs."""
    if name.startswith(("tensorflow", "keras")):
        return keras, ["tensorflow", "tensorflow.keras"]
    return (jax, ["jax"]) if name.startswith("jax") else (lightning, ["torch._dynamo", "lightning.pytorch"])


def hook_without(name):
    module, _, path = name.partition(":")
    word, plain = re.compile(rf"\b{path.split('.')[-1]}\b(?!:\w)"), SourceFileLoader.get_code

    def get_code(loader, fullname):
        source = loader.get_source(fullname) if fullname.startswith("safe_train_inside") else ""
        if not word.search(source):
            return plain(loader, fullname)
        return compile(word.sub(r"\g<0>_gone", source), loader.path, "exec")

    if path in DELETED:
        delattr(sys.modules[module], path)
    else:
        SourceFileLoader.get_code = get_code
    sys.path.insert(0, INSIDE)
    from safe_train_inside import install, protocol

    job_config = protocol.read_job_config(os.environ[protocol.VARIABLE])
    job_config.settings = NAMES[name]
    os.environ[protocol.VARIABLE] = protocol.write_job_config(job_config)
    install()


def in_a_fork(train, without=None):
    gc.freeze()
    child = os.fork()
    if not child:
        try:
            if without:
                hook_without(without)
            result = repr(train())
        except BaseException:
            traceback.print_exc()
            result = f"it failed without {without}"
        Path("result").write_text(result)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    return Path("result").read_text()


if os.environ.pop("PYTHONPATH", None):  # starts again without the hooks
    os.execv(sys.executable, [sys.executable, *sys.argv])
bare, same = {}, {}
for name in NAMES:
    train, modules = training_for(name)
    if train not in bare:
        for module in modules:
            importlib.import_module(module)
        bare[train] = in_a_fork(train)
    same[name] = in_a_fork(train, name) == bare[train]
Path("same.json").write_text(json.dumps(same))
