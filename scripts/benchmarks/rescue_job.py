"""The job that scripts/benchmark-rescue runs: a convnet with a cosine schedule, on tf.data."""

import argparse
import gc
import json
import statistics
import time

import keras
import numpy as np
import tensorflow as tf

SIDE, STEPS = 32, 4


def example(number):
    label = number % 10
    noise = tf.random.stateless_uniform((SIDE, SIDE, 3), (number, 0))
    return tf.cast(noise * 128 + tf.cast(label, tf.float32) * 12, tf.uint8), label


def batches(examples, batch):
    """Bytes, and no prefetching: here the pipeline's buffers fill the pool, while a card never holds them."""
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.inject_prefetch = False
    return tf.data.Dataset.range(examples).map(example).batch(batch).with_options(options)


def new_model():
    keras.utils.set_random_seed(0)
    layers = keras.layers
    # Dense stands for a 1x1 convolution, whose CPU kernel takes 15 MB of scratch whatever the batch.
    body = [layers.Rescaling(1 / 128), layers.Conv2D(32, 3, activation="relu"), layers.Dense(32, "relu")]
    head = [layers.GlobalAveragePooling2D(), layers.Dense(10, activation="softmax")]
    model = keras.Sequential([keras.Input((SIDE, SIDE, 3), dtype="uint8"), *body, *head])
    schedule = keras.optimizers.schedules.CosineDecay(0.1, STEPS)
    model.compile(keras.optimizers.SGD(schedule, momentum=0.9), "sparse_categorical_crossentropy")
    return model


def train(args):
    """With --shrink it catches its own OOM and tries again, as accelerate does."""
    batch, failures = args.batch_size, 0
    while True:
        began, model = time.time(), new_model()
        try:
            model.fit(batches(args.examples, batch), verbose=0, shuffle=False)
            break
        except tf.errors.ResourceExhaustedError:
            if not args.shrink:
                raise
        batch, failures = int(batch * args.shrink), failures + 1
        del model
        keras.backend.clear_session()
        gc.collect()
    weights = np.concatenate([each.ravel() for each in model.get_weights()]).tolist()
    peak = tf.config.experimental.get_memory_info("CPU:0")["peak"] if args.peak else None
    return {"batch": batch, "failures": failures, "began": began, "weights": weights, "peak": peak}


def time_steps(args):
    """Seconds per example. The ways take turns, so that other load falls on all alike."""
    from safe_train_inside.frameworks.keras import install
    from safe_train_inside.protocol import Orders

    def stepper(batch):
        model, data = new_model(), next(iter(batches(batch, batch)))
        model.train_on_batch(*data)  # traces the step, as it is at this moment

        def step():
            repeats, start = max(args.batch_size // batch // 4, 1), time.perf_counter()
            for _ in range(repeats):
                model.train_on_batch(*data)
            return (time.perf_counter() - start) / (batch * repeats)

        return step

    ways = {str(batch): stepper(batch) for batch in [args.batch_size, *args.beside]}
    install(Orders(settings={"micro_batches": args.time_slices}))
    ways["split"] = stepper(args.batch_size)
    rounds = [{name: step() for name, step in ways.items()} for _ in range(args.rounds)]
    return {
        name: statistics.median(each[name] / each[str(args.batch_size)] for each in rounds) for name in ways
    }


parser = argparse.ArgumentParser()
parser.add_argument("--batch-size", type=int, required=True)
parser.add_argument("--examples", type=int)
parser.add_argument("--shrink", type=float)
parser.add_argument("--peak", action="store_true")
parser.add_argument("--time-slices", type=int)
parser.add_argument("--beside", type=int, nargs="*", default=[])
parser.add_argument("--rounds", type=int, default=9)
arguments = parser.parse_args()
# One operation at a time, as on a card, so that the same batch always needs the same memory.
tf.config.threading.set_inter_op_parallelism_threads(1)
print(json.dumps(time_steps(arguments) if arguments.time_slices else train(arguments)))
