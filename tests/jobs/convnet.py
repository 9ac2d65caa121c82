"""Two convolutions whose memory grows with the batch and the image. No batch of 256 fits in 200 MB."""

import argparse

import keras
import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("--batch-size", type=int, default=32)
parser.add_argument("--side", type=int, default=64)
args = parser.parse_args()

images = np.ones((args.batch_size, args.side, args.side, 3), "float32")
layers = keras.layers
model = keras.Sequential(
    [layers.Conv2D(32, 3, activation="relu"), layers.Conv2D(32, 3), layers.GlobalAveragePooling2D()]
)
model.compile("sgd", "mse")
model.fit(images, np.ones((len(images), 32)), batch_size=args.batch_size, verbose=0)
print("trained", images.shape)
