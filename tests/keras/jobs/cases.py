"""Small Keras jobs. Each returns every number that a split must not change."""

import os
import tempfile

import numpy as np
import tensorflow as tf
from measuring import HOOKED

keras = tf.keras
layers, losses, optimizers = keras.layers, keras.losses, keras.optimizers
IS_3 = hasattr(keras, "ops")
CASES = {}

_random = np.random.RandomState(0)
ROWS, BATCH = 28, 14  # four slices of it are uneven
X = _random.normal(size=(ROWS, 5)).astype("float32")
Y = _random.normal(size=(ROWS, 2)).astype("float32")
LABELS = _random.randint(0, 2, ROWS)
WEIGHTS = _random.uniform(0, 3, ROWS).astype("float32")
TOKENS = _random.randint(1, 9, (ROWS, 6)) * (np.arange(6) < _random.randint(1, 7, (ROWS, 1)))
TOKENS[4:8] = 0  # one whole slice is padding
TAGS = _random.randint(0, 3, (ROWS, 6))


def case(function):
    CASES[function.__name__] = function
    return function


def keras_3_case(function):
    """The other Keras is spared what does not depend on the version."""
    return case(function) if IS_3 else function


class Penalty(layers.Layer):
    def __init__(self, penalty):
        super().__init__()
        self.penalty = penalty

    def call(self, x):
        self.add_loss(self.penalty(x))
        return x


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.hidden, self.last = layers.Dense(4, "tanh"), layers.Dense(2)

    def call(self, x):
        return self.last(self.hidden(x))


def dense(*middle, **options):
    first = [keras.Input((5,)), layers.Dense(4, "tanh", **options)]
    return keras.Sequential([*first, *middle, layers.Dense(2)])


def tagger(mask=True):
    embedding = layers.Embedding(9, 4, mask_zero=mask)
    last = layers.Dense(3, kernel_regularizer=keras.regularizers.l2(0.05))
    return keras.Sequential([keras.Input((6,), dtype="int32"), embedding, last])


def compiled(model=None, loss="mse", optimizer=None, **options):
    model = dense() if model is None else model
    model.compile(optimizer or optimizers.SGD(0.1, momentum=0.9), loss, **options)
    return model


def fitted(model, x=X, y=Y, batch_size=BATCH, **options):
    batch = {} if y is None else {"batch_size": batch_size}
    history = model.fit(x, y, epochs=2, shuffle=False, verbose=0, **batch, **options).history
    return [history, model.get_weights(), model.optimizer.iterations.numpy()]


def dataset(*arrays, **options):
    return tf.data.Dataset.from_tensor_slices(arrays).batch(BATCH, **options)


def cross_entropy(**options):
    return losses.SparseCategoricalCrossentropy(from_logits=True, **options)


@case
def arrays_with_validation_and_prediction():
    """The last batch has fewer examples than slices."""
    model = compiled(metrics=["mae", keras.metrics.RootMeanSquaredError()])
    return fitted(model, batch_size=13, validation_data=(X, Y)), model.predict(X, batch_size=BATCH, verbose=0)


@keras_3_case
def dataset_with_a_schedule():
    schedule = optimizers.schedules.ExponentialDecay(0.05, 2, 0.5)
    return fitted(compiled(optimizer=optimizers.Adam(schedule)), dataset(X, Y), None)


@case
def generator():
    def batches():
        while True:
            for start in range(0, ROWS, BATCH):
                yield X[start : start + BATCH], Y[start : start + BATCH]

    return fitted(compiled(), batches(), None, steps_per_epoch=3)


@keras_3_case
def nested_inputs_and_outputs():
    inputs = {"a": keras.Input((5,), name="a"), "b": keras.Input((2,), name="b")}
    hidden = layers.Concatenate()([inputs["a"], inputs["b"]])
    outputs = {"p": layers.Dense(2, name="p")(hidden), "q": layers.Dense(2, name="q")(hidden)}
    model = compiled(
        keras.Model(inputs, outputs),
        {"p": losses.MeanSquaredError(reduction="sum"), "q": cross_entropy()},
        loss_weights={"p": 0.02, "q": 2.0},
        metrics={"q": ["accuracy"]},
    )
    x = {"a": X, "b": Y}
    return fitted(model, x, {"p": Y, "q": LABELS}), model.predict(x, batch_size=BATCH, verbose=0)


@keras_3_case
def sample_weights():
    return fitted(compiled(weighted_metrics=["mae"]), sample_weight=WEIGHTS)


@keras_3_case
def class_weights():
    model = compiled(loss=cross_entropy(), metrics=["accuracy"])
    return fitted(model, X, LABELS, class_weight={0: 0.3, 1: 2})


@keras_3_case
def mean_by_sample_weight():
    loss = losses.MeanSquaredError(reduction="mean_with_sample_weight")
    return fitted(compiled(loss=loss), sample_weight=WEIGHTS)


@case
def convolutions():
    stack = [layers.Conv2D(4, 3, padding="same", activation="relu"), layers.DepthwiseConv2D(1)]
    stack += [layers.Conv2DTranspose(3, 2, activation="tanh"), layers.Flatten()]
    return fitted(compiled(dense(layers.Reshape((2, 2, 1)), *stack)))


@case
def masks():
    model = compiled(tagger(), cross_entropy(), weighted_metrics=["accuracy"])
    return fitted(model, TOKENS, TAGS, validation_data=(TOKENS, TAGS))


@keras_3_case
def ignored_class():
    return fitted(compiled(tagger(mask=False), cross_entropy(ignore_class=2)), TOKENS, TAGS)


@keras_3_case
def recurrent_layer():
    stack = [layers.Embedding(9, 4, mask_zero=True), layers.SimpleRNN(3), layers.Dense(2)]
    return fitted(compiled(keras.Sequential(stack)), TOKENS, Y)


@keras_3_case
def regularisers():
    l2 = keras.regularizers.l2
    return fitted(
        compiled(dense(kernel_regularizer=l2(0.1), bias_regularizer=l2(1), activity_regularizer=l2(0.02)))
    )


@case
def added_losses():
    mean = Penalty(lambda x: tf.reduce_mean(x**2))
    total = Penalty(lambda x: 0.02 * tf.reduce_sum(tf.abs(x)))
    inner = Penalty(lambda x: 0.01 * losses.MeanSquaredError(reduction="sum")(tf.ones_like(x), x))
    return fitted(compiled(dense(mean, total, inner)))


@keras_3_case
def own_compute_loss():
    class Own(Subclassed):
        def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None):
            return super().compute_loss(x, y, y_pred, sample_weight) + tf.reduce_mean(y_pred**2)

    return fitted(compiled(Own()))


@keras_3_case
def own_metric_of_the_whole_batch():
    def spread(y, p):
        return tf.ones_like(p[..., 0]) * (tf.reduce_max(p) - tf.reduce_min(p))

    return fitted(compiled(tagger(), cross_entropy(), metrics=[spread, "accuracy"]), TOKENS, TAGS)


@case
def loss_scaling():
    """The scale grows, except at the second batch, which overflows."""
    half = [layers.Dense(4, "tanh", dtype=keras.mixed_precision.Policy("mixed_float16"))]
    optimizer = keras.mixed_precision.LossScaleOptimizer(
        optimizers.SGD(0.1), initial_scale=2.0**8, dynamic_growth_steps=1
    )
    targets = Y.copy()
    targets[20] = 1e6
    model = compiled(dense(*half), optimizer=optimizer)
    return fitted(model, X, targets)[1], np.array(optimizer.dynamic_scale if IS_3 else optimizer.loss_scale)


@keras_3_case
def clipping():
    return fitted(compiled(optimizer=optimizers.SGD(0.5, global_clipnorm=0.2)))


@case
def jit_compile():
    model, data = compiled(jit_compile=True, metrics=["mae"]), dataset(X, Y, drop_remainder=True)
    return fitted(model, data, None), model.predict(data, verbose=0)


@keras_3_case
def jit_compile_with_changing_batches():
    model = compiled(tagger(), cross_entropy(), optimizers.Adam(0.05), jit_compile=True)
    data = dataset(TOKENS[:20].astype("int32"), TAGS[:20])
    return fitted(model, data, None)


@case
def declined_steps_per_execution():
    return fitted(compiled(steps_per_execution=3))


@keras_3_case
def predictions_of_several_steps():
    return compiled(steps_per_execution=3).predict(X, batch_size=BATCH, verbose=0)


@keras_3_case
def declined_two_batches_from_one_iterator():
    model, weights = dense(), iter(dataset(WEIGHTS).repeat())
    rows = iter(tf.data.Dataset.from_tensor_slices(X).batch(7).repeat())

    @tf.function
    def step():
        x, (weight,) = tf.concat([next(rows), next(rows)], 0), next(weights)
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model(x) * weight[:, None])
        return tape.gradient(loss, model.trainable_weights)

    return step(), step()


@case
def untouched_eager_fit():
    model = compiled(tagger(), cross_entropy(), run_eagerly=True, metrics=["accuracy"])
    return fitted(model, TOKENS, TAGS)


@keras_3_case
def single_batches():
    model, x, y = compiled(), X[:BATCH], Y[:BATCH]
    logs = [model.train_on_batch(x, y), model.train_on_batch(x, y), model.test_on_batch(x, y)]
    return logs, model.predict_on_batch(x), model.get_weights()


@keras_3_case
def keras_own_accumulation():
    return fitted(compiled(optimizer=optimizers.Adam(0.05, gradient_accumulation_steps=2)))


@keras_3_case
def frozen_then_thawed():
    model = dense(layers.BatchNormalization(trainable=False))
    model.layers[1].trainable = False
    frozen = fitted(compiled(model))
    model.layers[1].trainable = True
    return frozen, fitted(compiled(model))


class Positions(keras.Model):
    def __init__(self):
        super().__init__()
        self.tokens, self.positions = layers.Embedding(9, 4), layers.Embedding(8, 4)
        self.last = layers.Dense(3)

    def call(self, x):
        return self.last(self.tokens(x) + self.positions(tf.range(tf.shape(x)[1])))


@keras_3_case
def sparse_gradients():
    optimizer = optimizers.Adam(0.05, clipnorm=0.05)
    return fitted(compiled(Positions(), cross_entropy(), optimizer), TOKENS, TAGS)


@case
def legacy_optimizer():
    optimizer = (optimizers if IS_3 else getattr(optimizers, "legacy", optimizers)).SGD(0.1, momentum=0.9)
    return fitted(compiled(Positions(), cross_entropy(), optimizer), TOKENS, TAGS)


@case
def python_control_flow():
    class Branching(Subclassed):
        def call(self, x):
            if IS_3 or tf.size(x) > 0:  # tf.keras 2 converts this with AutoGraph
                x = x * 2
            return super().call(x)

    return fitted(compiled(Branching()))


@keras_3_case
def saved_and_loaded():
    model = compiled(keras.Sequential([layers.Dense(2)]))
    trained = fitted(model)
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "model.keras" if IS_3 else "model.h5")
        model.save(path)
        loaded = keras.models.load_model(path)
    return trained, fitted(loaded), len(model.to_json())


@case
def changed_batch_norm():
    """Bare, it does by hand what the slices must do: each has its own statistics, and there is one update."""
    blocks = [each for _ in range(6) for each in (layers.Dense(4, "tanh"), layers.BatchNormalization())]
    model = compiled(keras.Sequential([keras.Input((5, 1)), *blocks]), optimizer=optimizers.SGD(0.1))
    x, y = X[:BATCH, :, None], np.ones((BATCH, 5, 4))
    if HOOKED:
        model.train_on_batch(x, y)
        return [each.numpy() for each in model.trainable_weights]
    with tf.GradientTape() as tape:
        outputs = tf.concat([model(each, training=True) for each in np.array_split(x, 4)], 0)
        loss = tf.reduce_mean((outputs - 1) ** 2)
    weights = model.trainable_weights
    return [w - 0.1 * g for w, g in zip(weights, tape.gradient(loss, weights))]  # noqa: B905


@case
def one_batch_norm():
    stack = [layers.Conv2D(8, 2, activation="tanh"), layers.BatchNormalization(), layers.Dense(8, "tanh")]
    model = keras.Sequential(
        [keras.Input((2, 5, 1)), *stack, layers.GlobalAveragePooling2D(), layers.Dense(2)]
    )
    return fitted(compiled(model), np.stack([X, X**2], 1)[..., None])


@keras_3_case
def dice():
    def dice(y, p):
        p = tf.sigmoid(p)
        return 1 - 2 * tf.reduce_sum(y * p) / (tf.reduce_sum(y) + tf.reduce_sum(p))

    return fitted(compiled(loss=dice), X, (Y > 0).astype("float32"))


@keras_3_case
def loss_over_the_labels_that_are_there():
    """The first batch has them all, and so looks like a plain mean."""

    def loss(y, p):
        known = tf.cast(y != -1, "float32")
        return tf.reduce_sum(known * (y - p) ** 2) / tf.reduce_sum(known)

    targets = Y.copy()
    targets[BATCH : BATCH + 7] = -1
    return fitted(compiled(loss=loss), X, targets)


class Trainee(layers.Layer):
    def __init__(self, change):
        super().__init__()
        self.change, self.total = change, self.add_weight(name="total", shape=(), trainable=False)

    def call(self, x, training=None):
        return self.change(self, x) if training else x


@keras_3_case
def mixing_in_training():
    return fitted(compiled(dense(Trainee(lambda _, x: x + tf.reverse(x, [0])))))


@keras_3_case
def own_statistics():
    def count(layer, x):
        layer.total.assign_add(1.0)
        return x

    return fitted(compiled(dense(Trainee(count))))


@case
def dropout():
    return fitted(compiled(dense(layers.Dropout(0.5))))


@keras_3_case
def evaluation_with_a_coupled_loss_and_added_losses():
    mean = Penalty(lambda x: tf.reduce_mean(x**2))
    total = Penalty(lambda x: tf.reduce_sum(tf.abs(x)))
    model = compiled(
        dense(layers.Dense(32, "tanh"), layers.Dense(4), mean, total),
        lambda y, p: tf.norm(y - p),
        metrics=["mae"],
    )
    return model.evaluate(X, Y, batch_size=BATCH, verbose=0)


@keras_3_case
def evaluation_by_the_model_s_own_step():
    class Own(Subclassed):
        def test_step(self, data):
            return {"worst": tf.reduce_max(self(data[0] * 2, training=False) - data[1])}

    return compiled(Own()).evaluate(X[:BATCH], Y[:BATCH], batch_size=BATCH, verbose=0)


@case
def mirrored_with_masks_and_a_sum():
    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
        masked = fitted(compiled(tagger(), cross_entropy(), metrics=["accuracy"]), TOKENS, TAGS)
        model = keras.Sequential([keras.Input((5,)), layers.Dense(2, activity_regularizer="l2")])
        summed = compiled(model, losses.MeanSquaredError(reduction="sum"), optimizers.SGD(0.01))
        return masked, fitted(summed, X[:15], Y[:15]), model.predict(X, verbose=0)


class Scaled(Subclassed):
    def call(self, x):
        return super().call(x[0]) * tf.reduce_mean(x[1])


@keras_3_case
def no_common_axis():
    return fitted(compiled(Scaled()), tf.data.Dataset.from_tensors(((X, Y[:3]), Y)), None)


@keras_3_case
def mixed_examples():
    return fitted(compiled(dense(layers.Lambda(lambda x: x - tf.reduce_mean(x, 0)))))


@keras_3_case
def declined_stateful():
    stack = [keras.Input((5, 1), batch_size=BATCH), layers.SimpleRNN(2, stateful=True)]
    return fitted(compiled(keras.Sequential(stack)), X[:, :, None])


@keras_3_case
def fixed_batch():
    model = compiled(dense(layers.Lambda(lambda x: tf.reshape(x, [BATCH, 4]))))
    return fitted(model)


@keras_3_case
def loss_of_no_known_form():
    return fitted(compiled(loss=lambda y, p: tf.norm(y - p)))


@keras_3_case
def called_eagerly():
    return dense()(X[:BATCH])


@keras_3_case
def called_in_a_function():
    model = dense(layers.BatchNormalization())
    return tf.function(lambda x: tf.reduce_max(model(x, training=False), 0))(X[:BATCH])


@keras_3_case
def untouched_call_that_trains():
    model = dense(layers.BatchNormalization())
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(model(X[:BATCH]))
    return tape.gradient(loss, model.trainable_weights), model(X[:BATCH], training=True)


@keras_3_case
def untouched_export():
    saved = tf.Module()
    saved.model = dense()
    saved.weights = [each.value for each in saved.model.weights]
    saved.serve = tf.function(lambda x: saved.model(x), input_signature=[tf.TensorSpec((None, 5))])
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(saved, folder)
        loaded = tf.saved_model.load(folder)
    return loaded.serve(X[:BATCH])
