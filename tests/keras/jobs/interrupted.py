"""Fits that break off in the first attempt, and go on in the second. Prints a JSON line for each case.

Each case is one script, whose attempts take turns in this process. Arguments name the cases.
"""

import contextlib
import glob
import io
import json
import os
import random
import shutil
import sys
import tempfile
import weakref
from unittest import mock

import numpy as np
import tensorflow as tf
from safe_train_inside import events
from safe_train_inside.frameworks.keras import install
from safe_train_inside.frameworks.keras.backup import store
from safe_train_inside.protocol import JobConfig, Resumed

keras = tf.keras
layers, callbacks = keras.layers, keras.callbacks
IS_3 = hasattr(keras, "ops")
X = np.random.RandomState(0).normal(size=(16, 3)).astype("float32")
Y = X[:, :1] ** 2
FIXTURES = os.path.join(os.path.dirname(__file__), "..", "..", "fixtures")
CASES = {}


class Crash(Exception):
    pass


class Attempt:
    """Counts the epochs that it trains, and may crash at the start of one."""

    __slots__ = ("crash_at", "epochs", "folder", "number")  # so that they do not pass for settings

    def __init__(self, number, folder, crash_at=None):
        self.number, self.folder, self.crash_at, self.epochs = number, folder, crash_at, []

    def begin(self, epoch):
        if len(self.epochs) + 1 == self.crash_at:
            raise Crash
        self.epochs.append(epoch + 1)

    def fit(self, model, y=Y, epochs=5, more=(), batch_size=8, x=X, **options):
        attempt = self
        more = [callbacks.LambdaCallback(on_epoch_begin=lambda epoch, logs: attempt.begin(epoch)), *more]
        history = model.fit(x, y, batch_size, epochs, verbose=0, callbacks=more, shuffle=False, **options)
        return [history.history["loss"], history.epoch, model.get_weights()]


def case(crash_at, **job_config):
    """Unless it says otherwise, a case has `resume: keras`."""
    return lambda script: CASES.update({script.__name__: (script, crash_at, job_config)})


def unasked(crash_at, **job_config):
    return case(crash_at, backup_every_epoch=False, **job_config)


keras_3_case, keras_3_unasked = (
    case,
    unasked,
)  # the tests spare the other Keras what does not depend on its version


def compiled(model=None, optimizer=None, width=4):
    stack = [layers.Dense(width, "tanh", input_shape=(3,)), layers.Dense(1)]
    model = keras.Sequential(stack) if model is None else model
    model.compile(optimizer or keras.optimizers.Adam(0.05), "mse")
    return model


def backups():
    return sorted(glob.glob(os.path.join(STORE, "*", "*", "*.npz")), key=os.path.getmtime)


@case(crash_at=3)
def plain(attempt):
    return attempt.fit(compiled())


@case(crash_at=3)
def unbuilt_model(attempt):
    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            self.only = layers.Dense(1)

        def call(self, x):
            return self.only(x)

    old = keras.optimizers if IS_3 else getattr(keras.optimizers, "legacy", keras.optimizers)
    return attempt.fit(compiled(Model(), old.SGD(0.1, momentum=0.9)))


@case(crash_at=3)
def loss_scaling(attempt):
    optimizer = keras.mixed_precision.LossScaleOptimizer(keras.optimizers.Adam(0.05), dynamic_growth_steps=3)
    return attempt.fit(compiled(optimizer=optimizer)), np.array(
        optimizer.dynamic_scale if IS_3 else optimizer.loss_scale
    )


@case(crash_at=5)
def fine_tuning(attempt):
    model = compiled()
    model.layers[0].trainable = False
    first = attempt.fit(compiled(model), epochs=3)
    model.layers[0].trainable = True
    return first, attempt.fit(compiled(model), epochs=3)


@case(crash_at=4)
def folds(attempt):
    results = []
    for fold in range(3):
        results.append(attempt.fit(compiled(), Y + fold, epochs=2))
    return results


@keras_3_case(crash_at=4)
def folds_that_the_script_skips(attempt):
    for fold in range(2):
        if attempt.number == 2 and fold == 0:
            continue
        last = attempt.fit(compiled(optimizer=keras.optimizers.SGD(0.1)), epochs=2)
    return last


@case(crash_at=4)
def trials_that_the_script_skips(attempt):
    rates = [0.01] if attempt.number == 2 else [0.01, 0.1]
    while rates:
        last = attempt.fit(compiled(optimizer=keras.optimizers.SGD(rates.pop())), epochs=2)
    return last


@case(crash_at=4)
def callbacks_remember(attempt):
    """No epoch counts as better than the first."""
    log, best = (os.path.join(attempt.folder, name) for name in ("log.csv", "best.weights.h5"))
    rising = {"monitor": "loss", "mode": "max"}
    more = [
        callbacks.EarlyStopping(patience=4, restore_best_weights=True, **rising),
        callbacks.ReduceLROnPlateau(patience=2, factor=0.5, **rising),
        callbacks.ModelCheckpoint(best, save_best_only=True, save_weights_only=True, **rising),
        callbacks.CSVLogger(log),
    ]
    model = compiled(optimizer=keras.optimizers.SGD(0.02))
    result = attempt.fit(model, epochs=9, more=more)
    model.load_weights(best)
    with open(log) as file:
        return result, model.get_weights(), len(file.readlines())


@keras_3_case(crash_at=3)
def broken_epoch_called_ended(attempt):
    """As TensorFlow 2.0 does, in a `finally`."""
    plain = callbacks.CallbackList.on_epoch_begin

    def begin(self, epoch, logs=None):
        try:
            plain(self, epoch, logs)
        except Crash:
            self.on_epoch_end(epoch, {})
            raise

    with mock.patch.object(callbacks.CallbackList, "on_epoch_begin", begin):
        return attempt.fit(compiled())


@keras_3_case(crash_at=4)
def torn_backup(attempt):
    for path in backups():
        if "latest" in path:
            os.truncate(path, os.path.getsize(path) // 2)
    return attempt.fit(compiled())


@keras_3_case(crash_at=3)
def backup_of_the_last_release(attempt):
    for path in backups():
        shutil.copy(os.path.join(FIXTURES, "keras-backup-1-with-steps.npz"), path)
    stack = [keras.Input((3,)), layers.Dense(1, kernel_initializer="ones")]
    return attempt.fit(compiled(keras.Sequential(stack)))


@keras_3_case(crash_at=3)
def ruined_backups(attempt):
    for path in backups():
        os.truncate(path, 10)
    return attempt.fit(compiled())


@keras_3_case(crash_at=3)
def unwritable_folder(attempt):
    def spoil(epoch, logs):
        for folder in glob.glob(os.path.join(STORE, "*", "*")):
            os.makedirs(os.path.join(folder, "draft.npz"), exist_ok=True)

    return attempt.fit(compiled(), more=[callbacks.LambdaCallback(on_epoch_end=spoil)])


@case(crash_at=3)
def changed_model(attempt):
    return attempt.fit(compiled(width=5 if attempt.number == 1 else 4))


@case(crash_at=3)
def changed_batch_size(attempt):
    extra = {"gradient_accumulation_steps": 2} if IS_3 and attempt.number == 2 else {}
    model = compiled(optimizer=keras.optimizers.SGD(0.1, momentum=0.9, **extra))
    with mock.patch.dict(os.environ, {"SAFE_TRAIN_BATCH_SIZE": "4"} if attempt.number == 2 else {}):
        return attempt.fit(model, batch_size=4 if attempt.number == 2 else 8)


@keras_3_case(crash_at=3)
def changed_data(attempt):
    return attempt.fit(compiled(), Y + (attempt.number == 1))


@case(crash_at=None)
def changed_regulariser(attempt):
    def model(decay):
        return keras.Sequential([keras.Input((3,)), layers.Dense(1, kernel_regularizer=decay)])

    return attempt.fit(compiled(model(keras.regularizers.L2(0.5 if attempt.number == 1 else 0.1))))


@keras_3_case(crash_at=3)
def own_backup(attempt):
    return attempt.fit(compiled(), more=[callbacks.BackupAndRestore(os.path.join(attempt.folder, "own"))])


@unasked(crash_at=3)
def unasked_endless_data(attempt):
    data = tf.data.Dataset.from_tensor_slices((X, Y)).repeat().batch(3)
    return attempt.fit(compiled(), None, batch_size=None, x=data, steps_per_epoch=2)


@keras_3_unasked(crash_at=3, fidelity="exact")
def unasked_but_must_be_exact(attempt):
    return attempt.fit(compiled())


@keras_3_unasked(crash_at=3, resume_after=3600)
def unasked_and_short(attempt):
    return attempt.fit(compiled())


@unasked(crash_at=None)
def unasked_and_finished(attempt):
    return attempt.fit(compiled())


@keras_3_unasked(crash_at=3)
def unasked_with_another_split(attempt):
    class Batches(keras.utils.PyDataset):
        rows = None

        def __len__(self):
            return 1

        def __getitem__(self, index):
            return X[self.rows], Y[self.rows]

    batches = Batches()
    batches.rows = [attempt.number % 2, 5, 6]
    return attempt.fit(compiled(), None, batch_size=None, x=batches)


class Slowing(callbacks.Callback):
    count = 0

    def on_train_batch_end(self, batch, logs=None):
        self.count += 1
        self.model.optimizer.learning_rate.assign(0.1 / self.count)


@unasked(crash_at=3)
def unasked_with_own_callback(attempt):
    return attempt.fit(compiled(), more=[Slowing()])


@keras_3_unasked(crash_at=3)
def unasked_with_a_callback_that_keeps_arrays(attempt):
    class Keeping(callbacks.Callback):
        def on_epoch_end(self, epoch, logs=None):
            self.kept = self.model.get_weights()

    return attempt.fit(compiled(), more=[Keeping()])


@keras_3_unasked(crash_at=3)
def unasked_with_a_second_optimizer(attempt):
    model = compiled()
    model.critic_optimizer = keras.optimizers.Adam()
    return attempt.fit(model)


@keras_3_unasked(crash_at=3)
def unasked_and_too_large(attempt):
    with mock.patch.object(store, "_MOST_BYTES", 100):
        return attempt.fit(compiled())


@keras_3_unasked(crash_at=None)
def unasked_leaves_the_callers_variables_alone(attempt):
    def with_locals():
        settings = locals()
        attempt.fit(compiled(), epochs=1)
        return len(settings)

    data = X.copy()
    watched = weakref.ref(data)
    attempt.fit(compiled(), epochs=1)
    del data
    return float(watched() is None), with_locals()


def run(script, attempt):
    os.environ["SAFE_TRAIN_ATTEMPT"] = str(attempt.number)
    keras.backend.clear_session()
    random.seed(1)
    tf.compat.v1.set_random_seed(1)
    with contextlib.suppress(Crash):
        return np.concatenate([np.ravel(each) for each in tf.nest.flatten(script(attempt))])


def start(name, number, crash_at=None):
    folder = os.path.join(ROOT, name, "whole" if number == 0 else "broken")
    os.makedirs(folder, exist_ok=True)
    return Attempt(number, folder, crash_at)


chosen = {name: each for name, each in CASES.items() if name in sys.argv[1:] or not sys.argv[1:]}
with tempfile.TemporaryDirectory() as ROOT:
    STORE = os.path.join(ROOT, "store")
    whole = {name: run(script, start(name, 0)) for name, (script, *_) in chosen.items()}
    usual = {"watch": True, "backup": STORE, "backup_every_epoch": True, "fidelity": "any", "resume_after": 0}
    job_config, sent = JobConfig(**usual), []
    install(job_config)
    events.send = sent.append
    for name, (script, crash_at, changes) in chosen.items():
        vars(job_config).update(usual, **changes)
        sent.clear()
        attempts = [start(name, 1, crash_at), start(name, 2)]
        said = io.StringIO()
        with contextlib.redirect_stderr(said):
            # Not a `for` loop, whose variable would make them two different fits.
            results = list(map(run, [script] * 2, attempts))
        same = results[1].shape == whole[name].shape
        report = {
            "case": name,
            "epochs": [attempt.epochs for attempt in attempts],
            "distance": float(np.abs(results[1] - whole[name]).max()) if same else None,
            "fidelities": [event.fidelity for event in sent if isinstance(event, Resumed)],
            "said": [line for line in said.getvalue().splitlines() if line.startswith("safe-train")],
        }
        print(json.dumps(report), flush=True)
        shutil.rmtree(STORE, ignore_errors=True)
