"""The job that scripts/benchmark-rescue runs: Keras's MobileNetV2, on a prefetched pipeline."""

import argparse
import json
import statistics
import time

import keras
import numpy as np
import tensorflow as tf

SIDE, EXAMPLES = 96, 128


def example(number):
    label = number % 10
    return tf.random.stateless_uniform((SIDE, SIDE, 3), (number, 0)) + tf.cast(label, tf.float32) / 10, label


def batches(size):
    return tf.data.Dataset.range(EXAMPLES).map(example).batch(size).prefetch(2)


def new_model():
    keras.utils.set_random_seed(0)
    model = keras.applications.MobileNetV2((SIDE, SIDE, 3), weights=None, classes=10)
    model.compile(keras.optimizers.SGD(0.01, momentum=0.9), "sparse_categorical_crossentropy")
    return model


def memory(key):
    return tf.config.experimental.get_memory_info("CPU:0")[key] / 2**20


def train(args):
    model, ends = new_model(), []
    if args.nudge:
        first = model.trainable_weights[0]
        first.assign(np.nextafter(first.numpy(), np.float32(np.inf)))
    clock = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: ends.append(time.time()))
    model.fit(batches(args.batch_size), verbose=0, shuffle=False, callbacks=[clock])
    np.save(args.weights, np.concatenate([each.ravel() for each in model.get_weights()]))
    return {"first_step": ends[0], "peak": memory("peak")}


def compare_steps(args):
    """The ways take turns, so that other load falls on all alike."""
    from safe_train_inside.frameworks.keras import install
    from safe_train_inside.protocol import JobConfig

    def stepper(size):
        model, data = new_model(), next(iter(batches(size)))
        model.train_on_batch(*data)  # a step gets its remedies as it first runs

        def step():
            tf.config.experimental.reset_memory_stats("CPU:0")
            held, start = memory("current"), time.perf_counter()
            model.train_on_batch(*data)
            return (time.perf_counter() - start) / size, memory("peak") - held

        return step

    job_config = JobConfig()
    install(job_config)
    ways = {"as written": stepper(args.batch_size), "half the batch": stepper(args.batch_size // 2)}
    job_config.settings = {"recompute": True}
    ways["recompute"] = stepper(args.batch_size)
    rounds = [{name: step() for name, step in ways.items()} for _ in range(args.rounds)]
    return {
        name: {
            "time": statistics.median(each[name][0] / each["as written"][0] for each in rounds),
            "memory": max(each[name][1] for each in rounds),
        }
        for name in ways
    }


parser = argparse.ArgumentParser()
parser.add_argument("--batch-size", type=int, required=True)
parser.add_argument("--weights")
parser.add_argument("--nudge", action="store_true", help="move the first layer's weights by their last bit")
parser.add_argument("--rounds", type=int)
arguments = parser.parse_args()
# One operation at a time, as on a card, so that the same batch always needs the same memory.
tf.config.threading.set_inter_op_parallelism_threads(1)
print(json.dumps(compare_steps(arguments) if arguments.rounds else train(arguments)))
