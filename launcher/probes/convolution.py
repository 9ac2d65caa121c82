"""Runs one tiny convolution on the user's own Python and TensorFlow, 1 or 2. It reports in JSON lines."""

import importlib.util
import json
import sys


def report(**facts: object) -> None:
    print("safe-train-probe", json.dumps(facts), flush=True)


def main() -> None:
    del sys.path[0]  # this folder is none of the user's
    if importlib.util.find_spec("tensorflow") is None:
        report(installed=False)
        return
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


main()
