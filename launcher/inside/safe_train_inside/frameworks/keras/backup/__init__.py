"""Backs up each `fit`, and lets the next attempt go on from there. `rescue.resuming` decides whether it does.

1. A backup goes only to a fit with the same place in the script, model, settings and data.
2. Unasked, backups go by time, are silent, and are not made where something is known to be lost.
3. A ladder's `resume: keras` backs up after every epoch, and says why if it cannot.
4. A fault in a backup never ends the training.

`identity` says which fit this is, `fit` follows it, `store` keeps the files, and `state` and `own_callbacks`
are what they hold.
"""

import os
import threading
import weakref
from typing import Any, List, Optional

from .... import events
from ....protocol import Backup, JobConfig
from ....rescue import resuming
from ...tensorflow.interception import Call
from ..interception import Interception
from ..library import Keras
from . import identity
from .fit import Fit, tolerated

_MOST_FITS = 200  # a script that calls fit more often uses it as a training step
_WORLD_SIZES = ("WORLD_SIZE", "HOROVOD_SIZE", "OMPI_COMM_WORLD_SIZE")


class _Thread(threading.local):
    def __init__(self) -> None:
        self.fits: List[Optional[Fit]] = []


class Backups:
    def __init__(self, job_config: JobConfig, keras: Keras, interception: Interception) -> None:
        self._job_config, self._keras, self._thread = job_config, keras, _Thread()
        self._compiled: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._count, self._said = 0, ""
        interception.compiled.subscribe(self._compile)
        interception.method.subscribe(self._method)
        interception.callbacks.subscribe(self._callbacks)

    def _compile(self, call: Call) -> Any:
        if self._count <= _MOST_FITS:
            with tolerated(self._job_config, "This model has no backup"):
                self._compiled[call.args[0]] = identity.digest([call.args[1:], call.kwargs])
        return call.proceed()

    def _method(self, call: Call) -> Any:
        if call.name != "fit":
            return call.proceed()
        fit = None
        # A fit that a callback starts is skipped along with the epochs that are not repeated.
        if not self._thread.fits and call.args[0] in self._compiled:
            with tolerated(self._job_config, "This fit has no backup"):
                fit = self._followed(call)
        self._thread.fits.append(fit)
        try:
            return fit.run() if fit else call.proceed()
        finally:
            self._thread.fits.pop()

    def _followed(self, call: Call) -> Optional[Fit]:
        fit = Fit(self._job_config, self._keras, call)
        refusal = self._refusal(fit)
        if refusal and self._job_config.backup_every_epoch and refusal != self._said:
            self._said, say = refusal, f"A fit was not backed up, since {refusal}."
            events.say(say)
            events.send(Backup(say=say))
        if refusal or not fit.arguments:
            return None
        fit.begin(self._compiled[fit.model])
        return fit

    def _refusal(self, fit: Fit) -> str:
        self._count += 1
        strategy = type(getattr(fit.model, "distribute_strategy", None)).__name__
        is_shared = any(word in strategy for word in ("Collective", "MultiWorker", "ParameterServer"))
        if any(kind.__name__ == "BackupAndRestore" for each in fit.callbacks for kind in type(each).__mro__):
            return "the script has its own BackupAndRestore"
        if is_shared or any(os.environ.get(name, "1") != "1" for name in _WORLD_SIZES):
            return "several workers share it"
        if resuming.is_in_a_search():
            return "it is a trial of a search, which would draw other settings the next time"
        return f"the script calls fit more than {_MOST_FITS} times" if self._count > _MOST_FITS else ""

    def _callbacks(self, call: Call) -> Any:
        """The script's callbacks reset or update themselves first."""
        result, fit = call.proceed(), self._thread.fits[-1] if self._thread.fits else None
        if fit and call.name == "on_train_begin":
            fit.training_began(call.args[0])
        elif fit and call.name == "on_epoch_end":
            fit.epoch_ended()
        return result
