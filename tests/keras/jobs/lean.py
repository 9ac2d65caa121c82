"""Jobs whose slices must hold little. Each returns every number that they must not change."""

import numpy as np
from networks import keras, layers


def large_vocabulary():
    model = keras.Sequential([layers.Embedding(4000, 8), layers.Dense(4000, activation="softmax")])
    model.compile("sgd", "sparse_categorical_crossentropy", metrics=["accuracy"])
    words = np.random.randint(0, 4000, (64, 17))
    return model.train_on_batch(words[:, :-1], words[:, 1:]), model.get_weights()


def large_weights():
    """They take 16 MB, in tensors of different shapes."""
    model = keras.Sequential([layers.Dense(505 + at, activation="tanh") for at in range(16)])
    model.compile("sgd", "mse")
    x = np.random.normal(size=(64, 8, 520)).astype("float32")
    return model.train_on_batch(x, x), model.get_weights()


CASES = {each.__name__: each for each in (large_vocabulary, large_weights)}
