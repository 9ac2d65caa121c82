"""A convnet with a cosine schedule on tf.data. A batch of 256 does not fit in 50 MB."""

import argparse

import keras
import numpy as np
import tensorflow as tf

parser = argparse.ArgumentParser()
parser.add_argument("weights")
parser.add_argument("--batch-size", type=int, default=256)
parser.add_argument("--epochs", type=int, default=2)
parser.add_argument("--hungry-from", type=int, default=1, help="the first epoch with large images")
parser.add_argument("--eager", action="store_true")
args = parser.parse_args()


class Epochs(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        side.assign(32 if epoch + 1 >= args.hungry_from else 8)

    def on_epoch_end(self, epoch, logs=None):
        print("epoch", epoch + 1)


def images(numbers):
    labels = numbers % 4
    noise = tf.random.stateless_uniform((len(numbers), side, side, 3), (numbers[0], 0))
    return noise + tf.cast(labels, tf.float32)[:, None, None, None] / 4, labels


keras.utils.set_random_seed(0)
side = tf.Variable(32)
layers = keras.layers
stack = [layers.Conv2D(32, 3, activation="relu"), layers.Dense(8, activation="relu")]
stack += [layers.GlobalAveragePooling2D(), layers.Dense(4, activation="softmax")]
model = keras.Sequential([keras.Input((None, None, 3)), *stack])
schedule = keras.optimizers.schedules.CosineDecay(0.2, 2 * args.epochs)
optimizer = keras.optimizers.SGD(schedule, momentum=0.9)
model.compile(optimizer, "sparse_categorical_crossentropy", run_eagerly=args.eager)
options = tf.data.Options()
options.experimental_optimization.inject_prefetch = False  # it would read `side` too early
data = tf.data.Dataset.range(512).batch(args.batch_size).map(images).with_options(options)
model.fit(data, epochs=args.epochs, verbose=0, shuffle=False, callbacks=[Epochs()])
np.save(args.weights, np.concatenate([each.ravel() for each in model.get_weights()]))
