"""What a run says of itself is true. The jobs are real Keras, and so are their failures."""

import textwrap

import pytest

from tests.lab import BOUNDED_CPU, PYTHON

pytestmark = pytest.mark.tensorflow

HEAD = """
import os, keras, numpy as np
batch_size = 8
x = np.ones((32, 16), "float32")
model = keras.Sequential([keras.Input((16,)), keras.layers.Dense(4096)])
model.compile("sgd", "mse")
"""


def run(lab, body):
    lab.ladder("ladder: [{batch_size: halve, repeat: true}]")
    lab.write("train.py", HEAD + textwrap.dedent(body))
    return lab.run("--", PYTHON, "train.py", env=BOUNDED_CPU | {"TF_CPU_BFC_MEM_LIMIT_IN_MB": "30"})


def test_a_model_that_fails_only_in_predict_is_trained_once_and_named(lab):
    result = run(
        lab,
        """
        model.fit(x, x[:, :1], batch_size=batch_size, verbose=0)
        model.save("final.keras")
        print("trained at", batch_size)
        model.predict(np.zeros((1200, 16), "float32"), batch_size=batch_size, verbose=0)
        """,
    )
    assert (result.code, set(result.out.splitlines())) == (1, {"trained at 8"})
    assert set(result.each("phase")) == {"evaluation"}
    assert f"The training had finished before the failure. It saved {lab.folder}/final.keras" in result.err
    assert "may not fit" not in result.err


def test_a_wrong_callback_is_the_scripts_own_bug(lab):
    result = run(
        lab,
        """
        class Wrong(keras.callbacks.Callback):
            def on_epoch_end(self):
                pass
        model.fit(x, x[:, :1], verbose=0, callbacks=[Wrong()])
        """,
    )
    assert (result.code, result.each("kind")) == (1, ["other"])
