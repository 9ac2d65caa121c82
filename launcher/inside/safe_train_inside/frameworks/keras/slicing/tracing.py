"""Traces or runs our code without adding anything to the graph that Keras is making."""

import contextlib
import sys
from typing import Any, Callable, Iterator

from ..library import tf


def traced(function: Callable[..., Any], *specs: Any) -> Any:
    """AutoGraph skips our code, and treats the model's as it would have in the unsplit step."""
    from tensorflow.python.autograph.core import ag_ctx

    outer = ag_ctx.control_status_ctx()

    def one_slice(*args: Any) -> Any:
        with ag_ctx.ControlStatusCtx(outer.status, outer.options):
            return function(*args)

    return tf.function(one_slice, autograph=False).get_concrete_function(*specs)


@contextlib.contextmanager
def outside_the_graph() -> Iterator[None]:
    # The second is its home before TensorFlow 2.2.
    core = (
        sys.modules.get("tensorflow.python.pywrap_tfe") or sys.modules["tensorflow.python.pywrap_tensorflow"]
    )
    with tf.init_scope():
        # init_scope stops every gradient tape, even those that start inside it.
        core.TFE_Py_TapeSetRestartOnThread()
        yield
