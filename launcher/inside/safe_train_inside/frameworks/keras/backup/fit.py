"""One call of `fit`, with its backups."""

import contextlib
import time
from typing import Any, Dict, Optional

from .... import events
from ....observer.progress import progress
from ....protocol import JobConfig
from ....rescue import resuming
from ...tensorflow.interception import Call
from ...tensorflow.library import tf
from ..library import Errors, Keras, named_arguments
from . import identity, own_callbacks, state
from .store import Backup, Place

_PAUSE = 60.0  # the least seconds between two backups that nobody has asked for
_MOST_SHARE = 0.01  # of the time


def tolerated(job_config: JobConfig, consequence: str) -> Any:
    """A healthy job hears nothing of a backup that it did not ask for."""
    return events.tolerated(consequence) if job_config.backup_every_epoch else contextlib.suppress(Exception)


class Fit:
    def __init__(self, job_config: JobConfig, keras: Keras, call: Call) -> None:
        self._job_config, self._keras, self._call = job_config, keras, call
        self.model, self.arguments = call.args[0], named_arguments(call)
        given = self.arguments.get("callbacks") or []
        self.callbacks = list(
            given if isinstance(given, (list, tuple)) else getattr(given, "callbacks", [given])
        )
        self._is_asked, self._epochs = job_config.backup_every_epoch, int(self.arguments.get("epochs", 1))
        self._errors, self._steps_before = Errors(), progress.steps
        self._due = 0.0
        self._history: Any = None
        self._restored: Optional[Backup] = None

    def begin(self, compiled: int) -> None:
        """Restores the model, if an earlier attempt has left a backup of this fit."""
        settings = identity.settings(self.model, self.arguments, self.callbacks, compiled)
        self._resume = resuming.Resume(self._job_config, settings)
        self._place = Place(self._job_config.backup, identity.place(self.arguments))
        self._values = own_callbacks.CallbackValues(
            [each for each in self.callbacks if not self._keras.owns(type(each))]
        )
        with events.tolerated("The backup could not be used, so this fit starts again"):
            backup, refusal = self._place.take(self._refusal)
            if backup:
                self._restore(backup)
            elif refusal:
                self._resume.begin_again(refusal)

    def _refusal(self, facts: Dict[str, Any]) -> str:
        if facts["finished"] and not state.checkpoints_remain(self.callbacks, facts):
            return "the files that it had saved are gone"
        forgotten = [] if self._is_asked else facts.get("forgotten", [])
        return self._resume.refusal(facts) or (f"{forgotten[0]} could not be backed up" if forgotten else "")

    def _restore(self, backup: Backup) -> None:
        state.restore(self._keras, self.model, self.arguments, backup)
        self._restored, facts = backup, backup.facts
        epoch = facts["next_epoch"] + 1
        is_over = facts["finished"] or facts["stopped"] or epoch > self._epochs
        where = "the end of a fit that had finished" if is_over else f"epoch {epoch} of {self._epochs}"
        self._resume.go_on(facts, where, facts.get("steps"), epoch=epoch)
        progress.epochs = (progress.epochs or 0) + len(facts["epochs"])
        progress.total_steps, progress.total_epochs = progress.steps, progress.epochs

    def run(self) -> Any:
        facts = self._restored.facts if self._restored else None
        if facts and facts["finished"]:
            self.model.history = self._history = self._keras.package.callbacks.History()
            self._history.set_model(self.model)
            self._history.set_params({"epochs": self._epochs})
            self._restore_callbacks()
            return self._history
        if facts:
            self._call.args, self._call.kwargs = (self.model,), {**self.arguments, **self._going_on(facts)}
        history = self._call.proceed()
        self._save(finished=True)
        return history

    def _going_on(self, facts: Dict[str, Any]) -> Dict[str, Any]:
        state.keep_logs(self.callbacks)
        changes = {"initial_epoch": self._epochs if facts["stopped"] else facts["next_epoch"]}
        source, steps = self.arguments.get("x"), self.arguments.get("steps_per_epoch")
        # An endless data set reads on from one epoch to the next.
        if steps and self._keras.on_tensorflow and _is_endless(source):
            changes["x"] = self.arguments["x"].skip(steps * len(facts["epochs"]))
        return changes

    def training_began(self, callbacks: Any) -> None:
        with tolerated(self._job_config, "The callbacks are not backed up"):
            self._history = [each for each in callbacks.callbacks if type(each).__name__ == "History"][-1]
            self._restore_callbacks()
            self._values.begin()

    def _restore_callbacks(self) -> None:
        if self._restored:
            with events.tolerated("The callbacks start afresh"):
                facts = self._restored.facts
                self._history.epoch, self._history.history = facts["epochs"], facts["history"]
                state.restore_callbacks(self.callbacks, self._restored)
                self._values.restore(facts.get("remembered", {}))

    def epoch_ended(self) -> None:
        if time.monotonic() >= self._due and not self._errors.is_passing():
            self._save(finished=False)

    def _save(self, finished: bool) -> None:
        with tolerated(self._job_config, "A backup could not be written; the training goes on"):
            started = time.monotonic()
            if not (
                self._history.epoch
                and self._resume.is_worth_saving()
                and (self._is_asked or self._can_keep_all())
            ):
                return
            try:
                backup = state.capture(self._keras, self.model, self.callbacks, self._history)
                remembered, forgotten = self._values.changes()
                backup.facts.update(self._resume.stamp(), remembered=remembered, forgotten=forgotten)
                backup.facts.update(finished=finished, steps=progress.steps - self._steps_before)
                self._place.write(backup, keep_previous=self._is_asked and not finished)
            finally:
                pause = max(_PAUSE, (time.monotonic() - started) / _MOST_SHARE)
                self._due = time.monotonic() + pause if self._job_config.resume_after else 0

    def _can_keep_all(self) -> bool:
        model = self.model
        others = [
            each
            for each in vars(model).values()
            if hasattr(type(each), "apply_gradients") and each is not model.optimizer
        ]
        is_stateful = not self._keras.is_3 and getattr(model, "stateful", False)
        return not (others or is_stateful) and self._place.has_room(state.size(self._keras, model))


def _is_endless(source: Any) -> bool:
    is_dataset = tf.executing_eagerly() and isinstance(source, tf.compat.v2.data.Dataset)
    return bool(
        is_dataset and tf.data.experimental.cardinality(source) == tf.data.experimental.INFINITE_CARDINALITY
    )
