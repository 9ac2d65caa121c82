"""Jobs for `recompute`. Each returns every number that it must not change."""

import os
import tempfile

import numpy as np
import tensorflow as tf
from networks import SHAPE, WIDTH, block, compiled, fitted, images, keras, layers, looped, tower

CASES = {}
ROWS = 32
X, _, Y = images(2 * ROWS)


def case(function):
    CASES[function.__name__] = function
    return function


class Unit(layers.Layer):
    def __init__(self):
        super().__init__()
        self.mix, self.norm = layers.Dense(WIDTH), layers.BatchNormalization()
        self.act, self.again = layers.Activation("tanh"), layers.Dense(WIDTH, activation="tanh")

    def call(self, x, training=None):
        x = x + self.again(self.act(self.norm(self.mix(x), training=training)))
        self.add_loss(0.01 * tf.reduce_mean(x) ** 2)
        return x


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.first, self.units = layers.Dense(WIDTH), [Unit() for _ in range(4)]
        self.drop, self.last, self.calls = layers.Dropout(0.2), layers.Dense(1), 0

    def call(self, x, training=None):
        self.calls += 1
        x = self.drop(self.first(x), training=training)
        for unit in self.units:
            x = unit(x, training=training)
        return self.last(tf.reduce_mean(x, (1, 2)))


@case
def functional_and_saved():
    model = compiled(tower(4, drop=0.1))
    trained = fitted(model, X[:ROWS], Y[:ROWS], ROWS)
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "model.h5")
        model.save(path, include_optimizer=False)
        return trained, os.path.getsize(path), keras.models.load_model(path)(X[:2])


@case
def nested_in_a_sequential():
    def part(width):
        inputs = keras.Input((*SHAPE[:2], width))
        return keras.Model(inputs, block(block(block(inputs))))

    head = [layers.GlobalAveragePooling2D(), layers.Dense(1)]
    return fitted(
        compiled(keras.Sequential([part(1), part(WIDTH), part(WIDTH), *head])), X[:ROWS], Y[:ROWS], ROWS
    )


@case
def subclassed_with_added_losses():
    return fitted(compiled(Subclassed()), X[:ROWS], Y[:ROWS], ROWS, epochs=2)


@case
def unknown_lengths():
    specs = (tf.TensorSpec((None, None, *SHAPE[1:])), tf.TensorSpec((None, 1)))
    return looped(tower(4, shape=(None, *SHAPE[1:])), ROWS, tf.function(input_signature=specs))


@case
def masked_attention():
    tokens = np.random.RandomState(0).randint(1, 9, (ROWS, 64)) * (
        np.arange(64) < np.arange(20, 20 + ROWS)[:, None]
    )
    inputs = keras.Input((64,), dtype="int32")
    x = layers.Embedding(9, WIDTH, mask_zero=True)(inputs)
    for _ in range(4):
        x = layers.LayerNormalization()(layers.Add()([x, layers.MultiHeadAttention(2, 8)(x, x)]))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    return fitted(compiled(keras.Model(inputs, layers.Dense(9)(x)), loss), tokens, tokens, ROWS)


@case
def mixed_precision():
    model = tower(4, dtype=keras.mixed_precision.Policy("mixed_bfloat16"))
    return fitted(compiled(model), X[:ROWS], Y[:ROWS], ROWS)


@case
def xla():
    return fitted(compiled(tower(4), jit_compile=True), X[:ROWS], Y[:ROWS], ROWS)


@case
def steps_per_execution():
    return fitted(compiled(tower(4), steps_per_execution=2), X, Y, ROWS)


@case
def traced_loop():
    return looped(tower(4, drop=0.1), ROWS)


@case
def eager_loop():
    body = tower(10)
    model = keras.Model(body.input, layers.Dense(1, activation="sigmoid")(body.output))
    return looped(model, ROWS, lambda step: step, keras.losses.binary_crossentropy)


@case
def eager_subclassed():
    model = Subclassed()
    return looped(model, ROWS, wrap=lambda step: step), model.calls


def penalised(wrap):
    """A gradient of a gradient, through weights that are updated before it is taken."""
    model, x = tower(2), tf.constant(X[:ROWS])

    @wrap
    def step():
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                inner.watch(x)
                score = model(x, training=True) ** 2
            penalty = tf.reduce_sum(inner.gradient(score, x) ** 2)
        for weight in model.trainable_weights:
            weight.assign(weight * 0.5)
        return outer.gradient(penalty, model.trainable_weights)

    return step(), model.get_weights()


@case
def gradient_penalty():
    return penalised(tf.function)


@case
def eager_gradient_penalty():
    return penalised(lambda step: step)


@case
def declined_nothing_to_gain():
    return fitted(compiled(keras.Sequential([layers.Dense(1)])), X[:ROWS].reshape(ROWS, -1), Y[:ROWS], ROWS)
