"""Backs up each `fit`, and lets the next attempt go on from there.

`identity` says which fit this is, `fit` follows it, `schedule` says when to back up, `store` keeps the files,
`state` and `own_callbacks` are what they hold, and `sameness` says what a resume means for the experiment.

A ladder's `resume: keras` backs up after every epoch, and resumes whenever it can. Unasked, backups go by
time, are silent, and are used only where nothing is known to be lost.
"""

import functools
import itertools
import os
import sys
import threading
from typing import Any, Dict, Optional

from ....patching import patch
from ....protocol import JobConfig
from ..library import Keras, named_arguments
from . import identity
from .fit import Fit, tell, tolerated
from .sameness import Call
from .store import Slot

# A script that calls fit more often than this uses it as a training step.
_MOST_FITS = 200
_WORLD_SIZES = ("WORLD_SIZE", "HOROVOD_SIZE", "OMPI_COMM_WORLD_SIZE")
_FITS = itertools.count(1)


class _Thread(threading.local):
    in_fit = False


_THREAD = _Thread()


def hook(job_config: JobConfig, keras: Keras) -> None:
    def wrap(plain: Any) -> Any:
        @functools.wraps(plain)
        def fit(model: Any, *args: Any, **kwargs: Any) -> Any:
            guarded = None
            # A fit that a callback starts is skipped along with the epochs that are not repeated.
            if not _THREAD.in_fit:
                with tolerated(job_config, "This fit has no backup"):
                    guarded = _guard(keras, job_config, model, named_arguments(plain, model, args, kwargs))
            nested, _THREAD.in_fit = _THREAD.in_fit, True
            try:
                return guarded.run(plain) if guarded else plain(model, *args, **kwargs)
            finally:
                _THREAD.in_fit = nested

        return fit

    patch(keras.Model, "fit", wrap, "backup")


def _guard(keras: Keras, job_config: JobConfig, model: Any, arguments: Dict[str, Any]) -> Optional[Fit]:
    callbacks = arguments.get("callbacks") or []
    callbacks = list(callbacks) if isinstance(callbacks, (list, tuple)) else [callbacks]
    call = Call(keras, model, arguments, callbacks)
    refusal = _refusal(call)
    if refusal and job_config.backup_every_epoch:
        tell(refusal)
    if refusal or getattr(model, "optimizer", None) is None:
        return None
    who = identity.of_fit(model, arguments, callbacks, sys._getframe(2))
    return Fit(job_config, call, Slot(job_config.backup, who, loose=job_config.backup_every_epoch))


def _refusal(call: Call) -> str:
    kinds = {kind.__name__ for callback in call.callbacks for kind in type(callback).__mro__}
    strategy = type(getattr(call.model, "distribute_strategy", None)).__name__
    if "BackupAndRestore" in kinds:
        return "The script has its own BackupAndRestore, so `resume: keras` leaves that fit alone."
    if "CallbackList" in kinds:
        return "`resume: keras` cannot back up a fit that is given a CallbackList."
    if any(word in strategy for word in ("Collective", "MultiWorker", "ParameterServer")) or any(
        os.environ.get(name, "1") != "1" for name in _WORLD_SIZES
    ):
        return "`resume: keras` does not back up a fit that several workers share."
    if next(_FITS) > _MOST_FITS:
        return f"`resume: keras` backs up only the first {_MOST_FITS} calls of fit."
    return ""
