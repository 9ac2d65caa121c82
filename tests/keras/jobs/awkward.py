"""Jobs that are put together at random from awkward parts. The arguments are their seeds.

Each runs bare, and then under the hooks beside a ballast that leaves it only a part of the memory that it had
needed. It prints a JSON line on how the two differ.
"""

# ruff: noqa: B905
import json
import os
import random
import sys
import tempfile

import numpy as np
import tensorflow as tf
from measuring import distance, events_sent, measured
from safe_train_inside.frameworks.keras import install
from safe_train_inside.protocol import JobConfig

keras = tf.keras
layers = keras.layers
ROWS, LENGTH, WIDTH, STEPS = 48, 64, 128, 3
FLOATS_IN_A_MEGABYTE = 2**18


class Awkward(layers.Layer):
    def __init__(self, change):
        super().__init__()
        self.change, self.calls, self.strength, self.supports_masking = change, 0, 1.0, True
        self.state = self.add_weight(name="state", shape=(), initializer="zeros", trainable=False)

    def call(self, x):
        self.calls += 1
        return self.change(self, x)


def counter(layer, x):
    layer.state.assign_add(1.0)
    return x * (1 + layer.state / 10)


def scale_from_the_first_batch(layer, x):
    layer.state.assign(tf.where(layer.state == 0, tf.math.reduce_std(x), layer.state))
    return x / layer.state


def numpy_at_each_step(_, x):
    return x * tf.reshape(tf.numpy_function(lambda: np.float32(np.random.uniform(1, 2)), [], "float32"), [])


CHANGES = {
    "counter": counter,
    "lazy": scale_from_the_first_batch,
    "numpy at each step": numpy_at_each_step,
    "numpy in the trace": lambda _, x: x * np.random.uniform(0.5, 1),
    "python random": lambda _, x: x + random.random(),
    "python counter": lambda layer, x: x * (1 + layer.calls / 10),
    "changed value": lambda layer, x: x + layer.strength * tf.sin(x),
    "seeded noise": lambda _, x: x + tf.random.normal(tf.shape(x)) / 4,
    "centred": lambda _, x: x - tf.reduce_mean(x, 0),
    "neighbours": lambda _, x: x + tf.roll(x, 1, 0) / 2,
}
LAYERS = {
    "batch norm": layers.BatchNormalization,
    "layer norm": layers.LayerNormalization,
    "dropout": lambda: layers.Dropout(0.2),
    "activity": lambda: layers.ActivityRegularization(l2=1e-6),
    **{name: lambda change=change: Awkward(change) for name, change in CHANGES.items()},
}


def known_labels(y, p, _):
    known = tf.cast(y != -1, "float32")
    return tf.reduce_sum(known * (y - p) ** 2) / tf.reduce_sum(known)


LOSSES = {
    "mean": lambda y, p, _: tf.reduce_mean((y - p) ** 2, -1),
    "known labels": known_labels,
    "dice": lambda y, p, _: 1 - tf.reduce_sum(y * p) / tf.reduce_sum(y**2 + p**2),
    "hardest": lambda y, p, _: tf.reduce_mean(tf.math.top_k(tf.reduce_mean((y - p) ** 2, (1, 2)), 3).values),
    "coupled later": lambda y, p, late: tf.reduce_mean((y - p) ** 2) + late * tf.math.reduce_std(p),
}


def parts_of(seed):
    choose = random.Random(seed)
    return {
        "layers": choose.sample(sorted(LAYERS), choose.randint(0, 3)),
        "loss": choose.choice(sorted(LOSSES)),
        "masked": choose.random() < 0.4,
        "grows": choose.random() < 0.3,
        "driver": choose.choice(["fit", "fit", "on batch", "loop"]),
        "handler": choose.choice(["none"] * 4 + ["general"] * 2 + ["memory"]),
        "ladder": choose.choice([["recompute", "micro_batches"], ["micro_batches", "recompute"]]),
        "share": choose.choice([0.4, 0.55, 0.7]),
    }


def batches(parts):
    """Only the later ones have padding, or lack labels."""
    for step in range(STEPS):
        length = LENGTH // 4 if parts["grows"] and step < STEPS - 1 else LENGTH
        x = np.random.randint(1, 9, (ROWS, length), "int32")
        y = np.random.uniform(size=(ROWS, length, 1)).astype("float32")
        x[: 10 * step, 3:], y[ROWS - 10 * step :, 2:] = 0, -1
        yield x, y


def stepper(parts, model):
    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(model.loss(y, model(x, training=True))) + sum(model.losses)
        weights = model.trainable_weights
        model.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
        return loss

    return model.train_on_batch if parts["driver"] == "on batch" else tf.function(step)


def handled(handler, work):
    if handler == "general":
        try:
            return work()
        except Exception:
            return -1
    if handler == "memory":
        try:
            return work()
        except tf.errors.ResourceExhaustedError:
            return -1
    return work()


def job(parts):
    middle, late = [LAYERS[name]() for name in parts["layers"]], tf.Variable(0.0, trainable=False)
    stack = [keras.Input((None,), dtype="int32"), layers.Embedding(9, 8, mask_zero=parts["masked"])]
    for at in range(7):
        stack += [layers.Dense(WIDTH, "tanh"), *middle[at // 2 : at // 2 + at % 2]]
    model = keras.Sequential([*stack, layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.02, 0.9), lambda y, p: LOSSES[parts["loss"]](y, p, late))

    def after(step, logs=None):
        os.rename(f"step-{step}", f"step-{step + 1}")
        late.assign(1.0)
        for layer in middle:
            vars(layer)["strength"] = 0.0

    def train():
        if parts["driver"] != "fit":
            step = stepper(parts, model)
            return [[step(*batch), after(at) or 0] for at, batch in enumerate(batches(parts))]
        specs = (tf.TensorSpec((ROWS, None), "int32"), tf.TensorSpec((ROWS, None, 1)))
        data = tf.data.Dataset.from_generator(list(batches(parts)).__iter__, output_signature=specs)
        callback = keras.callbacks.LambdaCallback(on_train_batch_end=after)
        return model.fit(data, steps_per_epoch=STEPS, shuffle=False, verbose=0, callbacks=[callback]).history

    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.mkdir("step-0")
        losses, moved = handled(parts["handler"], train), int(os.listdir()[0][-1])
        os.chdir(os.sep)
    calls = [vars(layer).get("calls", 0) for layer in middle]
    outputs = model(np.arange(1, 9).reshape(4, 2))
    return losses, moved, calls, model.get_weights(), outputs, random.random(), np.random.uniform()


def limited(parts, needed):
    used = tf.config.experimental.get_memory_info("CPU:0")["current"] / 2**20
    # In pieces, since the allocator would give a single large tensor the rest of the pool too.
    ballast = [tf.ones([FLOATS_IN_A_MEGABYTE]) for _ in range(int(POOL - used - parts["share"] * needed))]
    try:
        return measured(lambda: job(parts))
    except Exception as error:
        failure = str(error)
    finally:
        del ballast
    assert "OOM when" in failure, failure  # in the handler, these words would keep the rescue away
    return None  # the launcher would start it again


POOL = int(os.environ["TF_CPU_BFC_MEM_LIMIT_IN_MB"])
tf.ones([(POOL - 4) * FLOATS_IN_A_MEGABYTE])  # the pool is then one region
jobs = {seed: parts_of(int(seed)) for seed in sys.argv[1:]}
bare = {seed: measured(lambda parts=parts: job(parts)) for seed, parts in jobs.items()}
sent, job_config = events_sent(), JobConfig(watch=True, in_place=[["inference_slices", True]])
install(job_config)
for seed, parts in jobs.items():
    sent.clear()
    job_config.in_place = [[name, True] for name in ("inference_slices", *parts["ladder"])]
    found = limited(parts, bare[seed]["peak"])
    report = {"case": seed, "parts": parts, "distance": found and distance(bare[seed], found), "events": sent}
    print(json.dumps(report), flush=True)
