"""An ordinary Keras script that knows nothing of safe-train. It tells stripes apart by their direction."""

import argparse

import keras
import numpy as np

SIDE = 32

parser = argparse.ArgumentParser()
parser.add_argument("weights", help="the .npy file to save them in")
parser.add_argument("--batch-size", type=int, default=32)
args = parser.parse_args()

keras.utils.set_random_seed(0)
random = np.random.default_rng(0)
labels = random.integers(0, 4, 736)
angles = labels[:, None, None] * np.pi / 4
rows, columns = np.mgrid[:SIDE, :SIDE]
phases = random.uniform(0, 2 * np.pi, angles.shape)
stripes = np.sin(rows * np.cos(angles) + columns * np.sin(angles) + phases)
images = (stripes + random.normal(0, 1, stripes.shape))[..., None].astype("float32")

layers = keras.layers
x = inputs = keras.Input((SIDE, SIDE, 1))
for kernel in (5, 1, 1, 1, 1, 1, 1, 1):
    x = layers.Conv2D(32, kernel, padding="same", use_bias=False)(x)
    # With ReLU this training magnifies rounding so much that two runs with no limit end 4e-3 apart.
    x = layers.Activation("silu")(layers.BatchNormalization(momentum=0.3)(x))
x = layers.Dropout(0.1)(layers.GlobalAveragePooling2D()(x))
model = keras.Model(inputs, layers.Dense(4, activation="softmax")(x))
model.compile(
    keras.optimizers.SGD(0.2, momentum=0.5), "sparse_categorical_crossentropy", metrics=["accuracy"]
)
model.fit(images[:480], labels[:480], batch_size=args.batch_size, epochs=2, verbose=2)
_, accuracy = model.evaluate(images[480:], labels[480:], verbose=0)
print(f"Accuracy on 256 unseen images: {accuracy:.1%}")
np.save(args.weights, np.concatenate([each.ravel() for each in model.get_weights()]))
