"""An ordinary Keras script that knows nothing of safe-train. It tells stripes apart by their direction."""

import argparse

import keras
import numpy as np

SIDE = 64

parser = argparse.ArgumentParser()
parser.add_argument("--batch-size", type=int, default=32)
args = parser.parse_args()

keras.utils.set_random_seed(0)
random = np.random.default_rng(0)
labels = random.integers(0, 4, 1280)
angles = labels[:, None, None] * np.pi / 4
rows, columns = np.mgrid[:SIDE, :SIDE]
phases = random.uniform(0, 2 * np.pi, angles.shape)
stripes = np.sin(rows * np.cos(angles) + columns * np.sin(angles) + phases)
images = (stripes + random.normal(0, 1, stripes.shape))[..., None].astype("float32")

model = keras.Sequential(
    [
        keras.Input((SIDE, SIDE, 1)),
        keras.layers.Conv2D(32, 3, activation="relu"),
        keras.layers.Conv2D(32, 3, activation="relu"),
        keras.layers.GlobalAveragePooling2D(),
        keras.layers.Dense(4, activation="softmax"),
    ]
)
model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(images[:1024], labels[:1024], batch_size=args.batch_size, epochs=3, verbose=2)
_, accuracy = model.evaluate(images[1024:], labels[1024:], verbose=0)
print(f"Accuracy on 256 unseen images: {accuracy:.1%}")
