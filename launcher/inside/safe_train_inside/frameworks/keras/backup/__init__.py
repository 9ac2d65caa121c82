"""Backs up each `fit` after every epoch, and lets the next attempt go on from there.

`identity` says which fit this is, `store` keeps the files, and `state` is what they hold.
"""

import functools
import itertools
import os
import sys
import threading
from typing import Any, Dict, List, Optional

from .... import notes, protocol
from ....patching import patch
from ..library import Keras, named_arguments
from . import identity, state
from .store import Backup, Slot

# A script that calls fit more often than this uses it as a training step.
_MOST_FITS = 200
_WORLD_SIZES = ("WORLD_SIZE", "HOROVOD_SIZE", "OMPI_COMM_WORLD_SIZE")
_FITS = itertools.count(1)


class _Thread(threading.local):
    in_fit = False


_THREAD = _Thread()


def hook(orders: Any, keras: Keras) -> None:
    folder = getattr(orders, "backup", orders)
    plain = keras.Model.fit

    @functools.wraps(plain)
    def fit(model: Any, *args: Any, **kwargs: Any) -> Any:
        guarded = None
        # A fit that a callback starts is skipped along with the epochs that are not repeated.
        if not _THREAD.in_fit:
            with notes.tolerated("This fit has no backup"):
                guarded = _guard(keras, folder, model, named_arguments(plain, model, args, kwargs))
        nested, _THREAD.in_fit = _THREAD.in_fit, True
        try:
            return guarded.run(plain) if guarded else plain(model, *args, **kwargs)
        finally:
            _THREAD.in_fit = nested

    patch(keras.Model, "fit", lambda _: fit, "backup")


def _guard(keras: Keras, folder: str, model: Any, arguments: Dict[str, Any]) -> "Optional[_Fit]":
    callbacks = arguments.get("callbacks") or []
    callbacks = list(callbacks) if isinstance(callbacks, (list, tuple)) else [callbacks]
    kinds = {kind.__name__ for callback in callbacks for kind in type(callback).__mro__}
    strategy = type(getattr(model, "distribute_strategy", None)).__name__
    if "BackupAndRestore" in kinds:
        _tell("The script has its own BackupAndRestore, so `resume: keras` leaves that fit alone.")
    elif "CallbackList" in kinds:
        _tell("`resume: keras` cannot back up a fit that is given a CallbackList.")
    elif any(word in strategy for word in ("Collective", "MultiWorker", "ParameterServer")) or any(
        os.environ.get(name, "1") != "1" for name in _WORLD_SIZES
    ):
        _tell("`resume: keras` does not back up a fit that several workers share.")
    elif next(_FITS) > _MOST_FITS:
        _tell(f"`resume: keras` backs up only the first {_MOST_FITS} calls of fit.")
    elif getattr(model, "optimizer", None) is not None:
        who = identity.of_fit(model, arguments, callbacks, sys._getframe(2))
        return _Fit(keras, model, arguments, callbacks, Slot(folder, who))
    return None


class _Fit:
    """One call of fit. Making it restores the model, if an earlier attempt left a backup."""

    def __init__(
        self, keras: Keras, model: Any, arguments: Dict[str, Any], callbacks: List[Any], slot: Slot
    ) -> None:
        self._keras, self._model, self._arguments = keras, model, arguments
        self._callbacks, self._slot = callbacks, slot
        self._epochs = int(arguments.get("epochs", 1))
        self._restored: Optional[Backup] = None
        with notes.tolerated("The backup could not be used, so this fit starts afresh"):
            self._restored = self._restore()
        self._progress = state.Progress(self._restored)

    def _restore(self) -> Optional[Backup]:
        backup = self._slot.read()
        if backup is None:
            return None
        if backup.facts["finished"] and not (
            self._slot.is_exact and state.checkpoints_remain(self._callbacks, backup)
        ):
            _tell(
                "A fit that an earlier attempt finished is run again, since its data or files have changed."
            )
            return None
        for remark in state.restore(self._keras, self._model, self._arguments, backup):
            _tell(remark)
        if backup.facts["data"] != self._slot.who.data:
            _tell(
                "The fit goes on with other data than it began with. If the script splits its data at "
                "random, give it a seed: the model may have seen examples that it is now validated on."
            )
        epoch = backup.facts["next_epoch"] + 1
        if backup.facts["finished"] or backup.facts["stopped"] or epoch > self._epochs:
            _tell("A fit that an earlier attempt finished was restored from its backup.")
        else:
            _tell(
                f"Keras goes on from epoch {epoch} of {self._epochs}, with the backed-up weights.",
                epoch=epoch,
            )
        return backup

    def run(self, fit: Any) -> Any:
        restored, model = self._restored, self._model
        callbacks = self._keras.module("callbacks")
        if restored and restored.facts["finished"]:
            self._begin()
            model.history = history = callbacks.History()
            history.set_model(model)
            history.set_params({"epochs": self._epochs})
        else:
            ours = callbacks.Callback()
            ours.on_train_begin, ours.on_epoch_end = self._begin, self._end_epoch
            # Ours comes last, after the script's have reset or updated themselves.
            arguments = dict(self._arguments, callbacks=[*self._callbacks, ours])
            if restored:
                stopped = restored.facts["stopped"]
                arguments["initial_epoch"] = self._epochs if stopped else restored.facts["next_epoch"]
                state.keep_logs(self._callbacks)
            history = fit(model, **arguments)
            self._save(finished=True)
        if restored:
            with notes.tolerated("The history lacks the earlier attempts' epochs"):
                self._progress.complete(history)
        return history

    def _begin(self, logs: Any = None) -> None:
        if self._restored:
            with notes.tolerated("The callbacks start afresh"):
                state.restore_callbacks(self._callbacks, self._restored)

    def _end_epoch(self, epoch: int, logs: Any = None) -> None:
        with notes.tolerated("An epoch's logs were not backed up"):
            self._progress.add(epoch, logs or {})
        self._save(finished=False)

    def _save(self, finished: bool) -> None:
        with notes.tolerated("A backup could not be written; the training goes on"):
            if self._progress.epochs:
                backup = state.capture(self._keras, self._model, self._callbacks, self._progress)
                backup.facts.update(finished=finished, data=self._slot.who.data)
                self._slot.write(backup)


@functools.lru_cache(maxsize=None)
def _tell(sentence: str, **facts: Any) -> None:
    """Each sentence once."""
    notes.say(sentence)
    notes.send(protocol.Backup(say=sentence, **facts))
