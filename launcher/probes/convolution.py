"""Runs one tiny convolution on the user's own Python, with the framework that its argument names.

It reports in JSON lines.
"""

import contextlib
import importlib.util
import json
import sys

# The hooks look a library over as it is imported.
_BUILT_ON = {"tensorflow": ["keras"], "torch": ["transformers.trainer", "lightning", "pytorch_lightning"]}


def report(**facts: object) -> None:
    print("safe-train-probe", json.dumps(facts), flush=True)


def with_tensorflow() -> None:
    import tensorflow as tf

    build = tf.sysconfig.get_build_info() if hasattr(tf.sysconfig, "get_build_info") else {}
    report(
        version=tf.__version__,
        cuda_build=tf.test.is_built_with_cuda(),
        cuda=build.get("cuda_version"),
        cudnn=build.get("cudnn_version"),
    )
    result = tf.nn.conv2d(tf.ones([1, 8, 8, 1]), tf.ones([3, 3, 1, 1]), [1, 1, 1, 1], "VALID")
    if tf.executing_eagerly():
        values, devices = result.numpy(), [result.device]
    else:
        with getattr(tf.compat, "v1", tf).Session() as session:
            values, devices = session.run(result), [device.name for device in session.list_devices()]
    report(correct=bool((values == 9).all()), gpu=any(":GPU:" in device for device in devices))


def with_torch() -> None:
    import torch

    report(version=torch.__version__, cuda_build=bool(torch.version.cuda), cuda=torch.version.cuda)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    result = torch.conv2d(torch.ones(1, 1, 8, 8, device=device), torch.ones(1, 1, 3, 3, device=device))
    report(correct=bool((result == 9).all()), gpu=result.is_cuda)
    if result.is_cuda:
        # At a refusal, the hooks say what they could not do about one.
        with contextlib.suppress(RuntimeError):
            torch.empty(1 << 42, device=device)


def with_jax() -> None:
    import jax
    import jaxlib

    plugin = importlib.util.find_spec("jax_plugins") or "cuda" in jaxlib.__version__
    report(version=jax.__version__, cuda_build=bool(plugin))
    result = jax.lax.conv(jax.numpy.ones([1, 1, 8, 8]), jax.numpy.ones([1, 1, 3, 3]), (1, 1), "VALID")
    report(correct=bool((result == 9).all()), gpu=jax.default_backend() == "gpu")


def main(module: str) -> None:
    del sys.path[0]  # this folder is none of the user's
    if importlib.util.find_spec(module) is None:
        report(installed=False)
    else:
        {"tensorflow": with_tensorflow, "torch": with_torch, "jax": with_jax}[module]()
        for library in _BUILT_ON.get(module, ()):
            with contextlib.suppress(Exception):
                importlib.import_module(library)


main(sys.argv[1])
