"""Small jobs on whichever Keras there is. Prints a JSON line for each: its result, and what was seen.

It runs once bare and once watched, and the results must have the same bits.
"""

# ruff: noqa: B905

import gc
import hashlib
import json
import random
import sys

import numpy as np
import tensorflow as tf

keras = tf.keras
layers = keras.layers
V1 = tf.__version__.startswith("1.")
X = np.random.RandomState(0).normal(size=(24, 3)).astype("float32")
Y = X[:, :1] ** 2
CASES = []


class Crash(Exception):
    pass


def case(when=True):
    return lambda job: when and CASES.append(job)


def net(*middle):
    return keras.Sequential([layers.Dense(4, input_shape=(3,)), *middle, layers.Dense(1)])


def compiled(*middle, optimizer=None, **options):
    model = net(*middle)
    model.compile(optimizer or keras.optimizers.SGD(0.05), "mse", **options)
    return model


def crash(*_, **__):
    raise Crash


@case()
def arrays():
    model = compiled(layers.BatchNormalization(), layers.Dropout(0.5))
    model.fit(X, Y, batch_size=8, epochs=2, validation_data=(X, Y), verbose=0)
    return model.get_weights(), model.predict(X, 12, verbose=0)


@case(not V1)
def dataset_and_schedule():
    rate = keras.optimizers.schedules.ExponentialDecay(0.02, 2, 0.5)
    model = compiled(layers.Dropout(0.0), optimizer=keras.optimizers.SGD(rate))
    data = tf.data.Dataset.from_tensor_slices((X, Y)).shuffle(24).batch(6).prefetch(1)
    model.fit(data, epochs=3, initial_epoch=1, verbose=0)
    model.compile(model.optimizer, "mse", steps_per_execution=3)
    model.fit(data, epochs=1, verbose=0)
    return model.get_weights()


@case()
def generator():
    model = compiled()
    model.fit(((X[:5], Y[:5]) for _ in range(99)), steps_per_epoch=2, epochs=2, verbose=0)
    return model.get_weights()


@case(not V1)
def seeded_noise_and_a_short_batch():
    """One more trace would begin the draws anew."""

    class Sampling(layers.Layer):
        def call(self, z):
            traces.append(1)
            return z + tf.random.normal(tf.shape(z))

    traces = []
    model = compiled(Sampling())
    model.fit(X, Y, batch_size=10, epochs=3, shuffle=False, verbose=0)
    return model.get_weights(), len(traces)


@case()
def lazy_data():
    """Asking for its shape could load it all."""

    class Lazy(keras.utils.Sequence):
        looks = 0

        def __len__(self):
            return 2

        def __getitem__(self, index):
            return X[:6], Y[:6]

        @property
        def shape(self):
            Lazy.looks += 1
            raise AttributeError

    compiled().fit(Lazy(), shuffle=False, verbose=0)
    return Lazy.looks


@case(hasattr(keras, "ops"))
def accumulation():
    model = compiled(optimizer=keras.optimizers.SGD(0.05, gradient_accumulation_steps=2))
    model.fit(X, Y, batch_size=4, verbose=0)
    return model.get_weights()


@case()
def on_batch():
    model = compiled()
    return [model.train_on_batch(X[:7], Y[:7]) for _ in range(3)], model.test_on_batch(X, Y)


@case()
def dies_in_validation():
    callback = keras.callbacks.Callback()
    callback.on_test_batch_end = crash
    compiled().fit(X, Y, 8, 2, validation_data=(X, Y), callbacks=[callback], verbose=0)


def tape_step(model, optimizer, parts):
    gradients = []
    for x, y in zip(np.split(X, parts), np.split(Y, parts)):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(x, training=True) - y) ** 2)
        gradients.append(tape.gradient(loss, model.trainable_weights))
    optimizer.apply_gradients(zip(map(tf.add_n, zip(*gradients)), model.trainable_weights))


@case(not V1)
def eager_tape():
    model, optimizer = net(layers.Dropout(0.5)), keras.optimizers.SGD(0.01)
    for _ in range(3):
        tape_step(model, optimizer, 2)
    return model(X[:9])


@case(not V1)
def traced_tape():
    model, optimizer = net(layers.BatchNormalization()), keras.optimizers.SGD(0.01)
    train = tf.function(lambda: tape_step(model, optimizer, 1))
    test = tf.function(lambda: model(X[:9]))
    for _ in range(3):
        test()
        train()
    return model.get_weights()


@case()
def session():
    v1 = tf.compat.v1
    with tf.Graph().as_default():
        v1.set_random_seed(1)
        x, weights = v1.placeholder("float32", [None, 3]), v1.Variable(tf.random.normal([3, 1]))
        output = tf.matmul(tf.nn.dropout(x, rate=0.5), weights)
        train = tf.group(v1.train.AdamOptimizer(0.03).minimize(tf.reduce_mean(output**2)))
        with v1.Session() as running:
            running.run(v1.global_variables_initializer())
            for _ in range(4):
                running.run({"train": train}, {x: X[:6]})
            return running.run(output, {x: X})


def forget():
    """Each case stands for a process of its own."""
    prefix = "safe_train_inside."
    observer = sys.modules[prefix + "observer.progress"]
    seen = {**vars(observer.progress), **vars(observer.training)}
    vars(observer.progress).clear()
    vars(observer.training).clear()
    for each in gc.get_objects():
        if type(each).__module__ == prefix + "frameworks.tensorflow.stage":
            each._has_rate = False
        elif type(each).__module__ == prefix + "frameworks.keras.observer" and hasattr(each, "note"):
            each._statistics, each._random = set(), set()
    return seen


for job in CASES:
    keras.backend.clear_session()
    random.seed(1)
    np.random.seed(1)
    tf.compat.v1.set_random_seed(1)
    if hasattr(keras.utils, "set_random_seed"):
        keras.utils.set_random_seed(1)
    try:
        bits = b"".join(np.asarray(each).tobytes() for each in tf.nest.flatten(job()))
    except Crash:
        bits = b""
    seen = forget() if "safe_train_inside" in sys.modules else {}
    print(json.dumps({"case": job.__name__, "bits": hashlib.sha256(bits).hexdigest(), "seen": seen}))
