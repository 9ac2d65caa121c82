"""Has a fit go on from the newest whole checkpoint of an earlier attempt.

Lightning's checkpoint has neither the random state nor the place in the data, so the index keeps those.
"""

import os
import sys
from typing import Any, Optional

from ... import events
from ...protocol import JobConfig
from ..torch.trainers.checkpoints import TROUBLE, Checkpoints, Entry
from ..torch.trainers.training import Training
from . import random_state
from .slicing import STRATEGIES

_BATCH = "SAFE_TRAIN_BATCH_SIZE"


class Resume:
    def __init__(self, job_config: JobConfig, training: Training, trainer: Any, library: Any) -> None:
        self._training, self._trainer, self._library = training, trainer, library
        self._epoch_random: Any = None  # as the loader began
        self._has_begun = self._has_arrived = False
        model, ranks = trainer.lightning_module, trainer.world_size
        settings = [
            model.hparams,
            vars(model),
            {"epochs": trainer.max_epochs, "steps": trainer.max_steps, "ranks": ranks},
        ]
        self.checkpoints = Checkpoints(job_config, model, settings, trainer.global_rank, ranks)
        training.hook(trainer, "save_checkpoint", self._save)
        training.hook_class(library.utilities.CombinedLoader, "__iter__", self._begin_loader)

    def start(self, asked: bool) -> Optional[str]:
        """The checkpoint to load, if any."""
        entry = self.checkpoints.choose(self._refusal, asked)
        if entry:
            self._prepare(entry)
            self.checkpoints.go_on(entry, entry["step"])
        return entry["path"] if entry else None

    def _begin_loader(self, original: Any, loader: Any) -> Any:
        with events.tolerated(TROUBLE):
            if self._trainer.training and loader.iterables is self._trainer.train_dataloader:
                self._epoch_random = random_state.get()
        return original(loader)

    def _save(self, save: Any, filepath: Any, weights_only: Any = None, *args: Any, **kwargs: Any) -> Any:
        result = save(filepath, weights_only, *args, **kwargs)
        with events.tolerated(TROUBLE):
            # One that is saved as an error passes lacks a part of an update.
            if not weights_only and not sys.exc_info()[0]:
                self._saved(str(filepath))
        return result

    def _saved(self, path: str) -> None:
        trainer, epochs = self._trainer, self._trainer.fit_loop.epoch_progress.total
        done, passes = (
            trainer.fit_loop.epoch_loop.batch_progress.current.ready,
            trainer.accumulate_grad_batches,
        )
        has_updated = done % passes == 0 or done == trainer.num_training_batches or trainer.is_last_batch
        if done and has_updated and "Async" not in type(trainer.strategy.checkpoint_io).__name__:
            ends = trainer.should_stop or trainer.global_step == trainer.max_steps
            self.checkpoints.saved(
                path,
                trainer.global_step,
                stops=bool(trainer.should_stop),
                early=bool(ends and epochs.processed < epochs.ready),
                random=[self._epoch_random, random_state.get()],
                batch=os.environ.get(_BATCH),
                batches=trainer.num_training_batches,
                passes=passes,
                schedule=any(each.interval == "step" for each in trainer.lr_scheduler_configs),
            )

    def _refusal(self, entry: Entry) -> str:
        trainer = self._trainer
        if type(trainer.strategy).__name__ not in STRATEGIES or trainer.num_nodes > 1:
            return "safe-train cannot tell whether a checkpoint of this strategy is whole"
        if entry["batch"] != os.environ.get(_BATCH):
            more_updates = entry["passes"] == trainer.accumulate_grad_batches and trainer.max_steps == -1
            if entry["schedule"] and more_updates:
                return "the batch has changed, and the saved schedule counts the old batch's steps"
        return ""

    def _prepare(self, entry: Entry) -> None:
        trainer, loop = self._trainer, self._trainer.fit_loop

        def load_best(original: Any, callback: Any, state: Any) -> Any:
            # A logger gives each start a new folder, and Lightning would then forget the best score so far.
            return original(callback, {**state, "dirpath": callback.dirpath})

        def set_up_data(original: Any) -> None:
            original()
            if not self._has_arrived:
                self._rescale(entry)
                trainer.should_stop = trainer.should_stop or entry["stops"]

        def run(original: Any) -> None:
            original()
            if not self._has_begun:
                # With nothing left to train Lightning calls no hook, and a script may save its model in one.
                loop.on_run_start()
                loop.on_run_end()

        def begin(original: Any) -> None:
            self._has_begun = True
            original()

        def begin_epoch(original: Any, fetcher: Any) -> None:
            if self._has_arrived:
                original(fetcher)
            else:
                self._has_arrived = True
                self._find_place(entry, fetcher, original)

        self._training.hook_class(self._library.callbacks.ModelCheckpoint, "load_state_dict", load_best)
        self._training.hook(loop, "run", run)
        self._training.hook(loop, "on_run_start", begin)
        self._training.hook(loop, "setup_data", set_up_data)
        self._training.hook(loop.epoch_loop, "on_run_start", begin_epoch)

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
                random_state.put(at_loader)
            iter(fetcher)
            for _ in range(done):
                next(fetcher, None)
            fetcher.fetched -= done  # `begin` adds them
        if at_save:
            random_state.put(at_save)
        began = self._epoch_random
        begin(fetcher)
        if not done and not stateful and self._epoch_random is began:
            iter(fetcher)  # Lightning keeps the one that it made before the random state was back
