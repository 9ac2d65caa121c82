"""A step that cannot fit whatever the remedy, with an optimizer whose work needs no gradient to begin."""

import json
import sys

import numpy as np
from measuring import tf
from safe_train_inside.frameworks import keras
from safe_train_inside.protocol import JobConfig

keras.install(JobConfig(settings=json.loads(sys.argv[1])))
layers = [tf.keras.layers.Dense(512, activation="tanh") for _ in range(8)]
model = tf.keras.Sequential([tf.keras.Input((4, 512)), *layers])
model.compile("adadelta", "mse")
model.optimizer.build(model.trainable_variables)
x = np.ones((256, 4, 512), "float32")
model.train_on_batch(x, x)
