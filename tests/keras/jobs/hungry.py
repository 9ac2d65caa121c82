"""Jobs that overflow a pool of 30 MB, one after another in one process.

Run bare, it stores each one's numbers in a folder. Run under safe-train, it prints how it differs from them.
"""

import gc
import json
import os
import pickle
import sys

import numpy as np
import tensorflow as tf
from measuring import distance, events_sent, measured
from networks import (
    SHAPE,
    Gan,
    Vae,
    compiled,
    dice,
    fitted,
    images,
    keras,
    layers,
    looped,
    tower,
    u_net,
)

CASES = {}
X, MASKS, Y = images(512)


def case(function):
    CASES[function.__name__] = function
    return function


class Calls(keras.callbacks.Callback):
    def __init__(self, at_epoch=lambda epoch: None):
        super().__init__()
        self.seen, self.at_epoch = [], at_epoch

    def on_epoch_begin(self, epoch, logs=None):
        self.at_epoch(epoch)

    def on_train_batch_begin(self, batch, logs=None):
        self.seen.append(batch)

    def on_train_batch_end(self, batch, logs=None):
        self.seen.append(logs["loss"])


def with_a_long_batch(model, rows=16, **options):
    """It is the second of the third epoch."""

    def batches():
        for step in range(12):
            yield np.tile(X[step : step + rows], (1, 4 if step == 7 else 1, 1, 1)), Y[step : step + rows]

    specs = (tf.TensorSpec((None, None, *SHAPE[1:])), tf.TensorSpec((None, 1)))
    data = tf.data.Dataset.from_generator(batches, output_signature=specs)
    return fitted(model, data, epochs=4, steps_per_epoch=3, **options)


def wide(*middle, outputs=1):
    stack = [layers.Dense(64, "tanh"), *middle, layers.Dense(64, "tanh"), layers.Dense(outputs, "sigmoid")]
    return keras.Sequential([keras.Input(SHAPE), *stack])


@case
def u_net_with_dice():
    calls = Calls()
    return fitted(compiled(u_net(), dice), X[:96], MASKS[:96], 48, callbacks=[calls]), calls.seen


@case
def vae():
    return fitted(compiled(Vae(), None), X[:96], None, 48)


@case
def gan():
    model = compiled(Gan(), None)
    return fitted(model, X[:112], None, 56), model.second.iterations.numpy()


@case
def mirrored_with_batch_norm():
    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
        return fitted(compiled(tower(6)), X[:240], Y[:240], 120)


@case
def validation_with_dice():
    model = compiled(wide(layers.BatchNormalization(), layers.Dense(64, activity_regularizer="l2")), dice)
    return fitted(
        model, X[:32], MASKS[:32], 16, epochs=2, validation_data=(X, MASKS), validation_batch_size=512
    )


@case
def evaluate_and_predict():
    model = compiled(wide(), "binary_crossentropy", metrics=["accuracy"])
    return model.evaluate(X, MASKS, batch_size=500, verbose=0), model.predict(X, batch_size=500, verbose=0)


@case
def predictions_that_fill_the_card():
    model = keras.Sequential([keras.Input((16,)), layers.Dense(4096)])
    rows = np.tile(X[:, 0, :, 0], (5, 1))
    return [model.predict(rows[:count], batch_size=64, verbose=0)[::50] for count in (1200, 2560)]


@case
def direct_call():
    model = wide()
    return model(X).numpy(), model(X[:500], training=False).numpy(), model(X[:2]).numpy()


@case
def caught_by_the_script():
    model = compiled(tower())
    try:
        model.train_on_batch(X[:128], Y[:128])
    except tf.errors.ResourceExhaustedError:
        return 1
    return 0


@case
def batch_norm_far_too_large():
    """A restart could not make it exact, so its longer second batch is rescued in place too."""
    shape = (None, *SHAPE[1:])
    model = compiled(keras.Sequential([keras.Input(shape), layers.Dropout(0.1), tower(shape=shape)]))
    batches = [(np.tile(X[:128], (1, times, 1, 1)), Y[:128]) for times in (1, 12)]
    return fitted(model, iter(batches))


@case
def late_long_batch_after_a_changed_value():
    """TensorFlow ignores the change, since it has traced the step."""

    class Scale(layers.Layer):
        factor = 1.0

        def call(self, x):
            return x * self.factor

    inner = tower(10, shape=(None, *SHAPE[1:]))
    model = keras.Model(inner.input, Scale()(inner.output))
    calls = Calls(lambda epoch: setattr(Scale, "factor", float(epoch < 2)))
    return with_a_long_batch(compiled(model), 8, callbacks=[calls]), calls.seen


@case
def late_with_no_warning():
    model, ballast = compiled(tower(norm=False)), []
    step = tf.function(model.train_step)
    for count in (0, 0, 0, 16):
        ballast.extend(tf.ones((2**18,)) for _ in range(count))
        step((X[:32], Y[:32]))
    ballast.clear()
    return model.get_weights()


@case
def late_with_seeded_noise():
    inner = tower(4, shape=(None, *SHAPE[1:]))
    noise = layers.Lambda(lambda x: x + tf.random.normal(tf.shape(x)), output_shape=(1,))
    return with_a_long_batch(compiled(keras.Model(inner.input, noise(inner.output))))


@case
def hand_written_loop():
    return looped(tower(), 56)


@case
def eager_loop():
    return looped(tower(10), 35, wrap=lambda step: step)


@case
def recurrent_layer_whose_python_is_counted():
    class Cell(layers.SimpleRNNCell):
        def call(self, *args, **kwargs):
            calls.append(tf.executing_eagerly())
            return super().call(*args, **kwargs)

    calls = []
    stack = [layers.RNN(Cell(4), return_sequences=True), layers.Dense(6144, "tanh"), layers.Dense(1)]
    model = keras.Sequential([keras.Input(SHAPE[:2]), *stack])
    return fitted(compiled(model), X[:64, ..., 0], MASKS[:64, 0], 64), calls


@case
def search_with_a_general_handler():
    scores = []
    for depth in (1, 8):
        try:
            scores.append(fitted(compiled(tower(depth)), X[:56], Y[:56], 56))
        except Exception:
            scores.append(-1)
    return scores


@case
def six_folds():
    """Each fits, but Python would be slow to collect the earlier ones."""
    rows, scores = np.tile(X[:4].reshape(4, -1), 8), []
    gc.disable()
    for fold in range(6):
        model = keras.Sequential([keras.Input(rows.shape[1:]), layers.Dense(448), layers.Dense(1)])
        history, weights, _ = fitted(compiled(model), rows / 50, Y[fold : fold + 4], 2)
        scores.append((history, [each[::64] for each in weights]))
    gc.enable()
    return scores


tf.ones([26 * 2**18])  # the pool is then one region, whatever the order of the cases
folder, names = sys.argv[1], sys.argv[2:]
sent = events_sent() if "SAFE_TRAIN_RUN" in os.environ else None
for name in names:
    path, found = os.path.join(folder, name), measured(CASES[name])
    if sent is None:
        with open(path, "wb") as file:
            pickle.dump(found, file)
        continue
    with open(path, "rb") as file:
        bare = pickle.load(file)
    report = {"peak": bare["peak"], "events": sent}
    print(json.dumps({"case": name, "distance": distance(bare, found), **report}), flush=True)
    sent.clear()
