"""Jobs that call a model themselves, for `inference_slices`."""

import tempfile

import tensorflow as tf
from cases import BATCH, X, dense, layers
from cases import LARGEST as LARGEST

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


@case
def eagerly():
    return dense()(X[:BATCH])


@case
def in_a_function():
    model = dense(layers.BatchNormalization())
    return tf.function(lambda x: tf.reduce_max(model(x, training=False), 0))(X[:BATCH])


@case
def whole_in_training():
    model = dense(layers.BatchNormalization())
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(model(X[:BATCH]))
    return tape.gradient(loss, model.trainable_weights), model(X[:BATCH], training=True)


@case
def whole_when_saved():
    saved = tf.Module()
    saved.model, saved.witness = dense(), LARGEST
    saved.weights = [each if isinstance(each, tf.Variable) else each.value for each in saved.model.weights]
    saved.serve = tf.function(lambda x: saved.model(x), input_signature=[tf.TensorSpec((None, 5))])
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(saved, folder)
        loaded = tf.saved_model.load(folder)
    outputs = loaded.serve(X[:BATCH])
    LARGEST.assign(loaded.witness)
    return outputs
