"""The hooks on a call of `train`. With slices, the Trainer's own `training_step` runs once for each."""

from contextlib import ExitStack
from typing import Any, Iterator, Optional

from ... import events
from ...features import install_feature
from ...patching import around
from ...protocol import JobConfig
from ..torch.trainers import checkpoints
from ..torch.trainers.shares import Shares
from ..torch.trainers.slicer import Slicer, can_slice
from ..torch.trainers.training import Training
from .resume import Resume

_TITLE = "Following the Trainer"
_TROUBLE = "safe-train could not follow this Trainer"


def install(job_config: JobConfig, module: Any) -> None:
    slices = can_slice()

    def train(
        original: Any, trainer: Any, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        with Training() as training:
            steps = _Steps(job_config, training, trainer, module, slices)
            with events.tolerated(checkpoints.TROUBLE):
                steps.hook()
                if checkpoints.may_resume(job_config):
                    steps.resume = Resume(job_config, training, trainer, module)
                    resume_from_checkpoint = (
                        steps.resume.start(bool(resume_from_checkpoint)) or resume_from_checkpoint
                    )
            try:
                result = original(trainer, resume_from_checkpoint, *args, **kwargs)
            except Exception as error:
                steps.slicer.failed(error)
                raise
            with events.tolerated(_TROUBLE):
                training.finished(int(trainer.state.epoch or 0))
            return result

    install_feature(_TITLE, (), lambda: around(module.Trainer, "train", train, _TITLE))


class _Steps:
    def __init__(
        self, job_config: JobConfig, training: Training, trainer: Any, module: Any, slices: bool
    ) -> None:
        self._training, self._trainer, self._module, self._slices = training, trainer, module, slices
        self._shares: Optional[Shares] = None  # of the batch that is being computed in slices
        self.slicer = Slicer(job_config, training, self._refusal)
        self.resume: Optional[Resume] = None

    def hook(self) -> None:
        # A subclass's step may do what must happen once for a batch, and so is not the one that is cut.
        self._training.hook_class(self._module.Trainer, "training_step", self._step)
        if self.slicer.wanted > 1:
            self._training.hook(self._trainer, "compute_loss", self._loss)

    def _step(self, original: Any, trainer: Any, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        def whole() -> Any:
            return original(trainer, model, inputs, *args, **kwargs)

        def in_slices(slices: Iterator[Any], shares: Shares) -> Any:
            losses = []
            for number, part in enumerate(slices, 1):
                with ExitStack() as stack:
                    if number < len(shares.sizes):
                        stack.enter_context(trainer.accelerator.no_sync(model))
                    self._shares = shares
                    stack.callback(setattr, self, "_shares", None)
                    losses.append(original(trainer, model, part, *args, **kwargs))
            return shares.of_weighted(losses)

        if trainer is not self._trainer:
            return whole()
        loaded = None
        with events.tolerated(_TROUBLE):
            state, loaded = trainer.state, trainer.args.train_batch_size
            self._training.stepping(
                int(state.epoch or 0), state.num_train_epochs, state.max_steps - state.global_step
            )
            if self.resume:
                self.resume.checkpoints.stepping(trainer.model)
        if not self._slices:
            return whole()
        items = args[0] if args else kwargs.get("num_items_in_batch")
        return self.slicer.step(trainer.model, inputs, loaded, whole, in_slices, items)

    def _loss(self, compute_loss: Any, *args: Any, **kwargs: Any) -> Any:
        loss = compute_loss(*args, **kwargs)
        return self._shares.weighted(loss) if self._shares else loss

    def _refusal(self) -> str:
        trainer = self._trainer
        kind = str(trainer.accelerator.distributed_type).split(".")[-1]
        if trainer.is_deepspeed_enabled or kind not in ("NO", "MULTI_CPU", "MULTI_GPU"):
            return f"the Trainer uses {kind}, under which slices are not known to be safe"
        if trainer.args.n_gpu > 1:
            return "the Trainer already spreads each batch over several cards"
        if "lomo" in str(trainer.args.optim).lower():
            return "the optimiser updates the weights during the backward pass"
        return ""
