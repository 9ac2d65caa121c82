"""Has a Trainer go on from the newest whole checkpoint of an earlier attempt."""

import json
import os
from typing import Any, Optional

from ... import events
from ...protocol import JobConfig
from ..torch.trainers.checkpoints import TROUBLE, Checkpoints, Entry
from ..torch.trainers.training import Training

# These differ from rank to rank, or change as the Trainer runs.
_NOT_SETTINGS = ("local_rank", "_n_gpu", "disable_tqdm", "do_train", "do_eval")


class Resume:
    def __init__(self, job_config: JobConfig, training: Training, trainer: Any, module: Any) -> None:
        self._training, self._trainer, self._module = training, trainer, module
        args = trainer.args
        settings = {name: value for name, value in vars(args).items() if name not in _NOT_SETTINGS}
        self.checkpoints = Checkpoints(
            job_config, trainer.model, settings, args.process_index, args.world_size
        )
        training.hook(trainer.callback_handler, "on_save", self._saved)

    def start(self, asked: bool) -> Optional[str]:
        """The checkpoint to load, if any."""
        entry = self.checkpoints.choose(self._refusal, asked)
        if entry:
            step = self._step(entry)
            self._prepare(entry, step)
            self.checkpoints.go_on(entry, step)
        return entry["path"] if entry else None

    def _saved(self, on_save: Any, *args: Any, **kwargs: Any) -> Any:
        trainer = self._trainer
        with events.tolerated(TROUBLE):
            if not trainer.args.save_only_model:
                self.checkpoints.saved(
                    os.path.join(trainer.args.output_dir, f"checkpoint-{trainer.state.global_step}"),
                    trainer.state.global_step,
                    last=trainer.control.should_training_stop,
                    examples=self._examples(),
                    updates=self._updates(trainer.callback_handler.train_dataloader),
                )
        return on_save(*args, **kwargs)

    def _refusal(self, entry: Entry) -> str:
        trainer = self._trainer
        if trainer.is_deepspeed_enabled or trainer.is_fsdp_enabled:
            return "safe-train cannot tell whether a checkpoint of DeepSpeed or FSDP is whole"
        if entry["last"] and not hasattr(trainer, "get_batch_samples"):
            return "this Transformers would train on past the end"
        if trainer.args.ignore_data_skip:
            return "`ignore_data_skip` would have it train on some examples twice"
        if entry["examples"] != self._examples() and trainer.lr_scheduler is not None:
            return "the batch has changed, and the script's own schedule counts steps"
        try:
            getattr(self._module, "check_torch_load_is_safe", bool)()
        except ValueError:
            return "Transformers loads no optimiser with this PyTorch"
        return ""

    def _examples(self) -> int:
        args = self._trainer.args
        return int(args.train_batch_size * args.gradient_accumulation_steps * args.world_size)

    def _updates(self, loader: Any) -> Optional[int]:
        """In an epoch."""
        if not self._module.has_length(loader):
            return None
        return -(-len(loader) // int(self._trainer.args.gradient_accumulation_steps))

    def _step(self, entry: Entry) -> int:
        """With another batch, the same place in the data is another step. `max_steps` counts steps alone."""
        if entry["examples"] == self._examples() or self._trainer.args.max_steps > 0:
            return int(entry["step"])
        epochs, rest = divmod(entry["step"], entry["updates"])
        updates = self._updates(self._trainer.get_train_dataloader())
        return int(epochs * updates + rest * entry["examples"] // self._examples())

    def _prepare(self, entry: Entry, step: int) -> None:
        trainer = self._trainer
        with open(os.path.join(entry["path"], "trainer_state.json"), encoding="utf-8") as file:
            callbacks = json.load(file).get("stateful_callbacks", {})

        def load_state(original: Any, *args: Any) -> Any:
            state = original(*args)
            state.global_step, state.train_batch_size = step, trainer.args.train_batch_size
            return state

        def no_batches(*args: Any, **kwargs: Any) -> Any:
            trainer.control.should_training_stop = True
            return [], None

        def begin(on_train_begin: Any, *args: Any, **kwargs: Any) -> Any:
            control = on_train_begin(*args, **kwargs)
            # Unless it is asked to, the Trainer forgets how long early stopping has waited.
            for each in trainer.callback_handler.callbacks:
                stored = callbacks.get(type(each).__name__)
                if isinstance(stored, dict):
                    vars(each).update(stored.get("attributes", {}))
            if step != entry["step"] and hasattr(trainer.lr_scheduler, "lr_lambdas"):
                trainer.lr_scheduler.last_epoch = step - 1
                trainer.lr_scheduler.step()
            return control

        self._training.hook_class(self._module.TrainerState, "load_from_json", load_state)
        self._training.hook(trainer.callback_handler, "on_train_begin", begin)
        if entry["last"]:  # the Trainer makes a step before it asks whether it has finished
            self._training.hook(trainer, "get_batch_samples", no_batches)
