"""A worker on TensorFlow 1 that loads its model from a temporary file, and hides each trial's error."""

import pytest

from tests.lab import python_of

pytestmark = pytest.mark.tensorflow

MODEL = """
    import numpy as np
    import tensorflow as tf

    Failure = tf.errors.InternalError

    class Starved(tf.keras.callbacks.Callback):
        def on_batch_begin(self, batch, logs=None):
            if self.params["batch_size"] > 4:
                raise Failure(None, None, "cudnn PoolForward launch failed")

    def train(size):
        with tf.Graph().as_default(), tf.Session():
            given, inner = tf.keras.Input([2]), tf.keras.Sequential([tf.keras.layers.Dense(2)])
            model = tf.keras.Model(given, inner(given))
            model.compile("sgd", "mse")
            model.fit(np.ones((8, 2)), np.ones((8, 2)), size, verbose=0, callbacks=[Starved()])
"""
WORKER = """
    import importlib, os, shutil, sys, uuid
    import tensorflow as tf

    # As on 1.12, which lacks these.
    tf.__version__, tf.nest, tf.config, tf.is_tensor = "1.12.0", None, None, None
    name = "model_" + uuid.uuid4().hex
    shutil.copy("model.txt", name + ".py")
    importlib.invalidate_caches()
    model = importlib.import_module(name)
    os.remove(name + ".py")
    for size in map(int, sys.argv[1:]):
        try:
            model.train(size)
            print("trained")
        except Exception:
            pass
"""


@pytest.fixture
def worker(lab):
    lab.write("model.txt", MODEL)
    return [python_of("tf1"), lab.write("worker.py", WORKER)]


def test_the_owner_hears_of_a_lost_trial_at_once_and_at_the_end(lab, worker):
    result = lab.run("--", *worker, 4, 8, 4)
    assert "lost sight" not in result.err
    assert "The script catches that at" in result.err
    assert result.summary[1].startswith("Result: unverified")
    assert "1 of 3 trainings died (number 2). InternalError: cudnn PoolForward" in result.summary[2]


def test_a_smaller_batch_arrives_in_the_temporary_file(lab, worker):
    lab.ladder("ladder: [{batch_size: halve}]")
    result = lab.run("--", *worker, 8)
    assert (result.each("settings"), result.out) == ([{}, {"batch_size": 4}], "trained\n"), result.err
