"""Reports on training that Keras's `fit` does not drive: hand-written loops, and sessions."""

from ....imports import after_import
from . import loops, sessions


def install() -> None:
    after_import("tensorflow.python.eager.backprop", loops.watch_tapes)
    after_import("tensorflow.python.eager.def_function", loops.watch_functions)
    after_import("tensorflow.python.training.optimizer", lambda module: loops.watch_updates(module.Optimizer))
    after_import("tensorflow.python.client.session", sessions.watch)
