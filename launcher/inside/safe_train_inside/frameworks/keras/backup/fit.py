"""One call of `fit`, with its backups."""

import contextlib
import functools
import time
import weakref
from typing import Any, Dict, List, Optional

from .... import events, protocol
from ....observer.progress import progress
from ....protocol import FIDELITIES, JobConfig, keeps
from ...tensorflow.observer import stage
from . import own_callbacks, sameness, schedule, state
from .sameness import Call, Doubt
from .store import Backup, Slot

_skipped: "List[weakref.ref[Any]]" = []  # the models whose finished fits this process has not run again


def tolerated(job_config: JobConfig, consequence: str) -> Any:
    """A healthy job hears nothing of a backup that it did not ask for."""
    return events.tolerated(consequence) if job_config.backup_every_epoch else contextlib.suppress(Exception)


@functools.lru_cache(maxsize=None)
def tell(sentence: str, topic: Any = protocol.Backup, **facts: Any) -> None:
    """Each sentence once."""
    events.say(sentence)
    events.send(topic(say=sentence, **facts))


def _doubt_later_training() -> None:
    """A fit that was not run again has not used up the random numbers that it did the first time."""
    sentence = "A later training may make other random draws than in an unbroken run."
    tell(sentence, protocol.Resumed, fidelity="equivalent")


class Fit:
    """Making one restores the model, if an earlier attempt left a backup."""

    def __init__(self, job_config: JobConfig, call: Call, slot: Slot) -> None:
        self._orders, self._call, self._slot = job_config, call, slot
        self._asked = job_config.backup_every_epoch
        self._epochs = int(call.arguments.get("epochs", 1))
        self._facts = sameness.facts(call)
        self._unseen = list(sameness.unseen(call, self._facts))
        self._memory = own_callbacks.Memory([] if self._asked else sameness.own_callbacks(call))
        self._schedule = schedule.Schedule(exact=not (self._unseen or sameness.draws(call)))
        self._errors = stage.Errors()
        self._steps_before = progress.steps
        self._restored: Optional[Backup] = None
        with events.tolerated("The backup could not be used, so this fit starts afresh"):
            self._restored = self._restore()
        self._progress = state.Progress(self._restored)
        if _skipped and not self._restored and (_skipped[-1]() is not call.model or sameness.draws(call)):
            _doubt_later_training()

    def _restore(self) -> Optional[Backup]:
        backup, call = self._slot.read(), self._call
        if backup is None:
            return None
        facts = backup.facts
        doubts = list(sameness.doubts(call, self._facts, facts))
        refusal = self._refusal(backup, doubts)
        if refusal:
            what = (
                "A fit that an earlier attempt finished is run again"
                if facts["finished"]
                else "The fit starts afresh"
            )
            tell(f"{what}, since {refusal}.")
            return None
        for remark in state.restore(call.keras, call.model, call.arguments, backup):
            doubts.append(Doubt("unverified", "its optimizer has changed"))
            tell(remark)
        if facts["data"] != self._slot.who.data:
            doubts.insert(0, Doubt("changed", "its data has changed"))
            tell(
                "The fit goes on with other data than it began with. If the script splits its data at "
                "random, give it a seed: the model may have seen examples that it is now validated on."
            )
        self._announce(facts, doubts)
        return backup

    def _refusal(self, backup: Backup, doubts: List[Doubt]) -> str:
        finished, least = backup.facts["finished"], self._orders.fidelity
        intact = self._slot.is_exact and state.checkpoints_remain(self._call.callbacks, backup)
        if not intact and (finished or not self._asked or least != "any"):
            return "its data or files have changed"
        for doubt in doubts:
            if (doubt.harmful and not self._asked) or not keeps(doubt.fidelity, least):
                return doubt.reason
        if finished and least == "exact":
            return "whatever follows it would make other random draws"
        return ""

    def _announce(self, facts: Dict[str, Any], doubts: List[Doubt]) -> None:
        epoch = facts["next_epoch"] + 1
        if facts["finished"] or facts["stopped"] or epoch > self._epochs:
            sentence = "A fit that an earlier attempt finished was restored from its backup."
            _skipped.append(weakref.ref(self._call.model))
        else:
            sentence = f"Keras goes on from epoch {epoch} of {self._epochs}, with the backed-up weights."
        worst = max(doubts, key=lambda doubt: FIDELITIES.index(doubt.fidelity), default=Doubt("exact", ""))
        if worst.reason:
            sentence += f" That is not known to be exact, since {worst.reason}."
        if "steps" in facts:
            progress.steps += facts["steps"]
            progress.epochs = (progress.epochs or 0) + len(facts["epochs"])
            progress.total_steps, progress.total_epochs = progress.steps, progress.epochs
        where = {"epoch": epoch, "step": facts.get("steps"), "saved": facts["saved"]}
        tell(sentence, protocol.Resumed, fidelity=worst.fidelity, **where)

    def run(self, fit: Any) -> Any:
        stage.at_next_update.clear()  # this fit has been judged already
        try:
            return self._run(fit)
        finally:
            if _skipped:
                stage.at_next_update[:] = [_doubt_later_training]

    def _run(self, fit: Any) -> Any:
        restored, model = self._restored, self._call.model
        callbacks = self._call.keras.module("callbacks")
        if restored and restored.facts["finished"]:
            self._begin()
            model.history = history = callbacks.History()
            history.set_model(model)
            history.set_params({"epochs": self._epochs})
        else:
            ours = callbacks.Callback()
            ours.on_train_begin, ours.on_epoch_end = self._begin, self._end_epoch
            ours._supports_tf_logs = True  # or tf.keras 2 would convert the logs for every callback
            # Ours comes last, after the script's have reset or updated themselves.
            arguments = dict(self._call.arguments, callbacks=[*self._call.callbacks, ours])
            if restored:
                arguments.update(self._going_on(restored.facts))
            history = fit(model, **arguments)
            self._save(finished=True)
        if restored:
            with events.tolerated("The history lacks the earlier attempts' epochs"):
                self._progress.complete(history)
        return history

    def _going_on(self, facts: Dict[str, Any]) -> Dict[str, Any]:
        state.keep_logs(self._call.callbacks)
        changes = {"initial_epoch": self._epochs if facts["stopped"] else facts["next_epoch"]}
        source, steps = self._call.arguments.get("x"), self._call.arguments.get("steps_per_epoch")
        # Such a fit reads on from one epoch to the next. Reading takes time, so only an orderly one must.
        if steps and sameness.is_endless(source) and not (self._asked and sameness.draws(self._call)):
            changes["x"] = self._call.arguments["x"].skip(steps * len(facts["epochs"]))
        return changes

    def _begin(self, logs: Any = None) -> None:
        if self._restored:
            with events.tolerated("The callbacks start afresh"):
                state.restore_callbacks(self._call.callbacks, self._restored)
                self._memory.restore(self._restored.facts.get("remembered", {}))
        with tolerated(self._orders, "The callbacks are not backed up"):
            self._memory.begin()

    def _end_epoch(self, epoch: int, logs: Any = None) -> None:
        if self._errors.is_passing():
            return
        with tolerated(self._orders, "An epoch's logs were not backed up"):
            self._progress.add(epoch, logs or {})
        if self._asked or self._schedule.may_be_due():
            self._save(finished=False)

    def _save(self, finished: bool) -> None:
        with tolerated(self._orders, "A backup could not be written; the training goes on"):
            if not self._progress.epochs or not (self._asked or self._is_worth_saving(finished)):
                return
            call, started = self._call, time.monotonic()
            try:
                backup = state.capture(call.keras, call.model, call.callbacks, self._progress)
                remembered, forgotten = self._memory.changes()
                backup.facts.update(self._facts, remembered=remembered, forgotten=forgotten)
                backup.facts.update(finished=finished, data=self._slot.who.data, saved=time.time())
                backup.facts.update(steps=progress.steps - self._steps_before)
                self._slot.write(backup, keep_previous=self._asked and not finished)
            finally:
                self._schedule.wrote(started)

    def _is_worth_saving(self, finished: bool) -> bool:
        if any(doubt.harmful for doubt in self._unseen):
            return False
        variables = state.variables(self._call.keras, self._call.model)
        if finished:
            # A short fit is better run again than restored with a doubt.
            due = self._schedule.is_due_at_end(variables, short_too=not self._unseen)
        else:
            due = self._schedule.is_due(variables)
        return due and self._slot.has_room(schedule.size_of(variables))
