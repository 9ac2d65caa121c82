"""Has a fit go on from the newest whole checkpoint of an earlier attempt.

Lightning's checkpoint has neither the random state nor the place in the data, so the journal keeps those.
"""

import os
import sys
from typing import Any, Optional

from ...patching import around, undo
from ...protocol import JobConfig
from ..torch.trainers import randomness
from ..torch.trainers.journal import Entry, Journal, plain_settings

_OURS = ("lightning.", "pytorch_lightning.")
_STRATEGIES = ("SingleDeviceStrategy", "DDPStrategy")
_BATCH = "SAFE_TRAIN_BATCH_SIZE"


def is_a_search(trainer: Any) -> bool:
    """The Tuner's trials run through `fit` too."""
    return any(kind.__name__.endswith("Finder") for each in trainer.callbacks for kind in type(each).__mro__)


class Resume:
    def __init__(self, job_config: JobConfig, trainer: Any, library: Any) -> None:
        self._trainer, self._library = trainer, library
        self._epoch_random: Any = None  # as the loader began
        model = trainer.lightning_module
        limits = {"epochs": trainer.max_epochs, "steps": trainer.max_steps, "ranks": trainer.world_size}
        settings = [plain_settings(each) for each in (model.hparams, vars(model), limits)]
        own = [each for each in [model, *trainer.callbacks] if not _saves_itself(each)]
        self.journal = Journal(job_config, model, settings, trainer.global_rank, own)

    def start(self) -> Optional[str]:
        """The checkpoint to load, if any."""
        entry = self.journal.choose()
        refusal = entry and self._refusal(entry)
        if refusal:
            self.journal.decline(refusal)
        if not entry or refusal:
            return None
        self._prepare(entry)
        self.journal.resume(entry, entry["step"])
        return str(entry["path"])

    def loader_begins(self, fetcher: Any) -> None:
        if fetcher is self._trainer.fit_loop._data_fetcher:
            self._epoch_random = randomness.get()

    def saved(self, path: str) -> None:
        trainer = self._trainer
        loop = trainer.fit_loop.epoch_loop
        # One that is saved as an error passes, or between accumulated batches, lacks a part of an update.
        if sys.exc_info()[0] or not loop.batch_progress.current.ready or loop._should_accumulate():
            return
        if "Async" not in type(trainer.strategy.checkpoint_io).__name__:
            stops = bool(trainer.should_stop and trainer.fit_loop._can_stop_early)
            epochs = trainer.fit_loop.epoch_progress.total
            ends = stops or trainer.global_step == trainer.max_steps
            self.journal.saved(
                path,
                trainer.global_step,
                stops=stops,
                last=ends or (trainer.current_epoch + 1 == trainer.max_epochs and trainer.is_last_batch),
                early=ends and epochs.processed < epochs.ready,
                random=[self._epoch_random, randomness.get()],
                batch=os.environ.get(_BATCH),
                batches=trainer.num_training_batches,
                passes=trainer.accumulate_grad_batches,
                schedule=any(each.interval == "step" for each in trainer.lr_scheduler_configs),
            )

    def end(self) -> None:
        self.journal.end()
        undo(__name__)

    def _refusal(self, entry: Entry) -> str:
        trainer = self._trainer
        if type(trainer.strategy).__name__ not in _STRATEGIES or trainer.num_nodes > 1:
            return "safe-train cannot tell whether a checkpoint of this strategy is whole"
        if entry["batch"] != os.environ.get(_BATCH):
            more_updates = entry["passes"] == trainer.accumulate_grad_batches and trainer.max_steps == -1
            if entry["schedule"] and more_updates:
                return "the batch has changed, and the saved schedule counts the old batch's steps"
        return ""

    def _prepare(self, entry: Entry) -> None:
        trainer, library = self._trainer, self._library

        def load_best(original: Any, callback: Any, state: Any) -> Any:
            # A logger gives each start a new folder, and Lightning would then forget the best score so far.
            return original(callback, {**state, "dirpath": callback.dirpath})

        def set_up_data(original: Any, loop: Any) -> None:
            original(loop)
            if loop.trainer is trainer and not arrived:
                self._rescale(entry)
                trainer.should_stop = trainer.should_stop or entry["stops"]

        def run(original: Any, loop: Any) -> None:
            original(loop)
            if loop.trainer is trainer and not began:
                # With nothing left to train Lightning calls no hook, and a script may save its model in one.
                loop.on_run_start()
                loop.on_run_end()

        def begin(original: Any, loop: Any) -> None:
            began.append(loop)
            original(loop)

        def begin_epoch(original: Any, loop: Any, fetcher: Any) -> None:
            if loop.trainer is not trainer or arrived:
                original(loop, fetcher)
            else:
                arrived.append(None)
                self._find_place(entry, fetcher, lambda: original(loop, fetcher))

        began: Any = []
        arrived: Any = []
        around(library.loops._FitLoop, "run", run, __name__)
        around(library.loops._FitLoop, "on_run_start", begin, __name__)
        around(library.callbacks.ModelCheckpoint, "load_state_dict", load_best, __name__)
        around(library.loops._FitLoop, "setup_data", set_up_data, __name__)
        around(library.loops._TrainingEpochLoop, "on_run_start", begin_epoch, __name__)

    def _rescale(self, entry: Entry) -> None:
        """With another batch, the same place in the epoch has another number."""
        trainer = self._trainer
        old, new = entry["batches"], trainer.num_training_batches
        entry["batches"] = new
        if old != new and float("inf") not in (old, new):
            done, passes = trainer.fit_loop.epoch_loop.batch_progress.current, trainer.accumulate_grad_batches
            place = new if done.ready >= old else done.ready * new // old // passes * passes
            shift = place - done.ready
            vars(done).update({name: count + shift for name, count in vars(done).items()})

    def _find_place(self, entry: Entry, fetcher: Any, begin: Any) -> None:
        """Lightning would count from the right batch, but take the epoch's first ones again."""
        trainer = self._trainer
        done = trainer.fit_loop.epoch_loop.batch_progress.current.ready
        at_loader, at_save = entry["random"] or (None, None)
        stateful = any(hasattr(each, "load_state_dict") for each in fetcher.combined_loader.flattened)
        within = 0 < done < trainer.num_training_batches and not stateful
        if within:
            if at_loader:
                randomness.put(at_loader)
            iter(fetcher)
            for _ in range(done):
                next(fetcher, None)
            fetcher.fetched -= done  # `begin` adds them
        if at_save:
            randomness.put(at_save)
        began = self._epoch_random
        begin()
        if not done and not stateful and self._epoch_random is began:
            iter(fetcher)  # Lightning keeps the one that it made before the random state was back


def _saves_itself(owner: Any) -> bool:
    hooks = ["on_save_checkpoint"] + ["state_dict"] * (not hasattr(owner, "training_step"))
    own_hooks = any(not getattr(owner, name).__module__.startswith(_OURS) for name in hooks)
    return own_hooks or type(owner).__module__.startswith(_OURS)
