"""Follows a hand-written loop by its tapes, its calls of a model and its optimizer.

Inside a `tf.function` those run only while it is traced. So each function's role is remembered from then.
"""

import functools
import sys
import weakref
from typing import Any, Callable, List, Optional

from ....observer.progress import progress, training
from ....patching import patch
from . import rates, stage


class _Role:
    """What a function did when it was traced."""

    phase: Optional[str] = None
    updates = False
    evaluation_batch: Optional[int] = None


class _Loop:
    tapes = 0  # open ones
    role: Optional[_Role] = None  # of the outermost function that is being called
    new_pass = False  # a tape has been opened, and no model called under it yet
    pending = True  # there has been a pass since the last update
    passes: List[Any] = []  # before the first update: the examples of each, and the role it was traced in


_loop = _Loop()
_roles: "weakref.WeakKeyDictionary[Any, _Role]" = weakref.WeakKeyDictionary()


def _eagerly() -> bool:
    return bool(sys.modules["tensorflow.python.eager.context"].executing_eagerly())


def _enter(phase: str) -> None:
    role = _loop.role
    if role:
        phase = role.phase = "training" if role.phase == "training" else phase
    elif not _eagerly():
        return  # a graph is being built, to be run later
    # After a finished training, a tape is as likely to draw a saliency map as to train.
    stage.enter(None if phase == "training" and progress.trained else phase)


def model_called(examples: Optional[int], told_to_train: bool) -> bool:
    """Returns whether the call is part of training."""
    if examples and "tensorflow" in sys.modules:
        distribute = sys.modules["tensorflow"].distribute
        if not distribute.in_cross_replica_context():
            examples *= distribute.get_strategy().num_replicas_in_sync
    if not (_loop.tapes or told_to_train):
        training.evaluation_batch = examples or training.evaluation_batch
        if _loop.role:
            _loop.role.evaluation_batch = examples
        _enter("evaluation")
        return False
    if told_to_train:
        progress.trained = False
    if _loop.new_pass and training.passes is None and len(_loop.passes) < 4096:
        _loop.passes.append((examples, _loop.role))
        training.batch = _loop.passes[0][0]
    _loop.new_pass = False
    _enter("training")
    return True


def _update(optimizer: Any) -> None:
    rates.note_first(optimizer)
    # Passes that were traced in another function may have run any number of times.
    if _loop.passes and all(each == (training.batch, _loop.role) for each in _loop.passes):
        stage.first_update(training.batch, len(_loop.passes))
    _loop.passes = []
    _loop.new_pass = False
    if _loop.role:
        _loop.role.updates = True
    if _loop.role or _eagerly():
        progress.trained = False
    _enter("training")


def _around(
    owner: Any, name: str, before: Callable[[Any], None], after: Callable[[], None] = lambda: None
) -> None:
    def wrap(method: Any) -> Any:
        @functools.wraps(method)
        def watched(self: Any, *args: Any, **kwargs: Any) -> Any:
            if stage.keras_method.open:
                return method(self, *args, **kwargs)
            with stage.watching:
                before(self)
            result = method(self, *args, **kwargs)
            with stage.watching:
                after()
            return result

        vars(watched)["autograph_info__"] = None  # AutoGraph leaves such a function alone
        return watched

    patch(owner, name, wrap, "observer")


def watch_updates(optimizer: Any, method: str = "apply_gradients") -> None:
    def count() -> None:
        # One optimizer may wrap another, and the two make one update.
        if _loop.pending and not _loop.role and _eagerly():
            _loop.pending = False
            stage.updated()

    _around(optimizer, method, _update, count)


def watch_tapes(module: Any) -> None:
    def opened(tape: Any) -> None:
        _loop.new_pass = _loop.new_pass or not _loop.tapes
        _loop.tapes += 1
        _loop.pending = True

    def closed(tape: Any) -> None:
        _loop.tapes = max(_loop.tapes - 1, 0)

    _around(module.GradientTape, "__enter__", opened)
    _around(module.GradientTape, "__exit__", closed)
    _around(module.GradientTape, "gradient", lambda tape: _enter("training"))


def watch_functions(module: Any) -> None:
    def wrap(call: Any) -> Any:
        @functools.wraps(call)
        def watched(*args: Any, **kwargs: Any) -> Any:  # the function may have an argument called `self`
            if stage.keras_method.open or _loop.role or not _eagerly():
                return call(*args, **kwargs)
            role = _Role()
            with stage.watching:
                role = _roles.setdefault(args[0], role)
                _begin(role)
            _loop.role = role
            try:
                result = call(*args, **kwargs)
            finally:
                _loop.role = None
            if role.updates and _loop.pending:
                _loop.pending = False
                stage.updated()
            return result

        return watched

    patch(module.Function, "__call__", wrap, "observer")


def _begin(role: _Role) -> None:
    if role.phase == "training":
        _loop.pending = True
    if role.phase == "evaluation" and not _loop.tapes:
        training.evaluation_batch = role.evaluation_batch or training.evaluation_batch
        _enter("evaluation")
    elif role.phase and progress.phase != "training":
        _enter("training")
