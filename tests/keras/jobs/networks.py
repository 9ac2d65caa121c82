"""Networks whose activations far outweigh their weights, and the ways to train them.

Dense stands for a 1x1 convolution, whose CPU kernel takes up to 30 MB of scratch whatever the batch.
"""

import numpy as np
import tensorflow as tf

keras = tf.keras
layers = keras.layers
IS_3 = hasattr(keras, "ops")
SIDE, WIDTH = 16, 32
SHAPE = (SIDE, SIDE, 1)


def images(rows):
    x = np.random.RandomState(0).normal(size=(rows, *SHAPE)).astype("float32")
    return x, (x > 0.5).astype("float32"), x[:, :4].mean((1, 2))


def block(x, norm=True, drop=0, **options):
    x = layers.Dense(WIDTH, **options)(x)
    x = layers.Activation("tanh", **options)(layers.BatchNormalization(**options)(x) if norm else x)
    return layers.Dropout(drop, **options)(x) if drop else x


def tower(depth=8, outputs=1, shape=SHAPE, **options):
    x = inputs = keras.Input(shape)
    x = block(x, **options)
    for _ in range(depth):
        x = layers.Add(dtype=options.get("dtype"))([x, block(x, **options)])
    return keras.Model(inputs, layers.Dense(outputs)(layers.GlobalAveragePooling2D()(x)))


def u_net():
    x = inputs = keras.Input(SHAPE)
    skips = []
    for _ in range(2):
        skips.append(block(block(block(x)), drop=0.1))
        x = layers.MaxPool2D()(skips[-1])
    for skip in reversed(skips):
        x = block(block(block(layers.Concatenate()([layers.UpSampling2D()(x), skip]))), drop=0.1)
    return keras.Model(inputs, layers.Dense(1, activation="sigmoid")(x))


def painter(width):
    inputs = keras.Input((width,))
    x = layers.Reshape(SHAPE)(layers.Dense(SIDE * SIDE)(inputs))
    for _ in range(6):
        x = block(x)
    return keras.Model(inputs, layers.Dense(1)(x))


def dice(y, p):
    return 1 - 2 * tf.reduce_sum(y * p) / (tf.reduce_sum(y) + tf.reduce_sum(p))


def sgd():
    return keras.optimizers.SGD(0.01, momentum=0.9)


def compiled(model, loss="mse", **options):
    model.compile(sgd(), loss, **options)
    return model


def fitted(model, x, y=None, batch=None, **options):
    history = model.fit(x, y, batch_size=batch, shuffle=False, verbose=0, **options).history
    return [history, model.get_weights(), model.optimizer.iterations.numpy()]


def looped(model, rows, wrap=tf.function, loss_of=lambda y, p: (p - y) ** 2):
    x, _, y = map(tf.constant, images(rows))
    optimizer = sgd()

    @wrap
    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(loss_of(y, model(x, training=True))) + sum(model.losses)
        weights = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))  # noqa: B905
        return loss

    return [step(x, y).numpy() for _ in range(2)], model.get_weights()


class Vae(keras.Model):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = tower(5, 8), painter(4)

    def train_step(self, x):
        with tf.GradientTape() as tape:
            mean, spread = tf.split(self.encoder(x, training=True), 2, 1)
            z = mean + tf.exp(spread / 2) * tf.random.normal(tf.shape(mean))
            loss = tf.reduce_mean((self.decoder(z, training=True) - x) ** 2)
            loss += tf.reduce_mean(mean**2 + tf.exp(spread) - spread)
        weights = self.trainable_weights
        self.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))  # noqa: B905
        return {"loss": loss}

    def get_weights(self):
        return self.encoder.get_weights() + self.decoder.get_weights()


class Gan(keras.Model):
    """The critic is updated before the painter's pass, which needs the more memory, begins."""

    def __init__(self):
        super().__init__()
        self.critic, self.painter, self.second = tower(3), painter(4), sgd()

    def train_step(self, x):
        noise = tf.random.normal((tf.shape(x)[0], 4))
        with tf.GradientTape() as tape:
            real = tf.reduce_mean(tf.nn.softplus(-self.critic(x[:8], training=True)))
            loss = real + tf.reduce_mean(tf.nn.softplus(self.critic(self.painter(noise[:8]), training=True)))
        weights = self.critic.trainable_weights
        self.second.apply_gradients(zip(tape.gradient(loss, weights), weights))  # noqa: B905
        with tf.GradientTape() as tape:
            verdict = self.critic(self.painter(noise, training=True), training=True)
            fooled = tf.reduce_mean(tf.nn.softplus(-verdict))
        weights = self.painter.trainable_weights
        self.optimizer.apply_gradients(zip(tape.gradient(fooled, weights), weights))  # noqa: B905
        return {"critic": loss, "painter": fooled}

    def get_weights(self):
        return self.critic.get_weights() + self.painter.get_weights()
