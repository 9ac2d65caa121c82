"""Files as the frameworks write them are whole, and their first halves are not."""

import os
import subprocess

import pytest

from launcher.run.checkpoints.resume import is_whole
from tests.lab import PYTHON

WRITER = """
import json, struct, h5py, keras, numpy as np, tensorflow as tf
model = keras.Sequential([keras.Input((9,)), keras.layers.Dense(99)])
model.save("m.keras")
model.save_weights("m.weights.h5")
with h5py.File("latest.h5", "w", libver="latest") as file:
    file["w"] = np.ones(999)
tf.train.Checkpoint(v=tf.Variable(np.ones(99))).write("tf")
header = json.dumps({"w": {"dtype": "U8", "shape": [999], "data_offsets": [0, 999]}}).encode()
open("m.safetensors", "wb").write(struct.pack("<Q", len(header)) + header + bytes(999))
"""


@pytest.mark.tensorflow
def test_known_formats(tmp_path):
    subprocess.run([PYTHON, "-c", WRITER], cwd=tmp_path, check=True, capture_output=True)
    for name in ("m.keras", "m.weights.h5", "latest.h5", "tf.index", "m.safetensors"):
        path = tmp_path / name
        assert is_whole(path, None), name
        for size in (path.stat().st_size // 2, 9, 0):
            os.truncate(path, size)
            assert not is_whole(path, None), (name, size)


def test_other_formats_are_compared_with_the_one_before(tmp_path):
    for name, size in {"a": 100_000, "b": 99_000, "c": 50_000}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "state").write_bytes(bytes(size))
    assert is_whole(tmp_path / "b", tmp_path / "a")
    assert not is_whole(tmp_path / "c", tmp_path / "b")
