"""Holds tensors of the given sizes in MiB, then pools, for which cuDNN needs memory of its own."""

import argparse

import tensorflow as tf

parser = argparse.ArgumentParser()
parser.add_argument("--batch-size", type=int, default=8)
parser.add_argument("--hold", type=int, nargs="*", default=[])
parser.add_argument("--set-growth", action="store_true")
args = parser.parse_args()

if args.set_growth:
    tf.config.experimental.set_memory_growth(tf.config.list_physical_devices("GPU")[0], True)
held = [tf.zeros([mib, 2**18]) for mib in args.hold]
pooled = tf.nn.avg_pool2d(tf.ones([args.batch_size, 8, 8, 3]), 2, 2, "VALID")
print("pooled", pooled.shape[0], "on", pooled.device)
