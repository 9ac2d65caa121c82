"""The hooks on a fit."""

from typing import Any, Dict, Optional

from ... import events
from ...features import install_feature
from ...patching import around
from ...protocol import JobConfig
from ..torch.trainers import checkpoints
from ..torch.trainers.slicer import Slicer, can_slice
from ..torch.trainers.training import Training
from . import private, slicing
from .resume import Resume

_TITLE = "Following Lightning's fits"
_TROUBLE = "safe-train could not follow this Lightning fit"


def install(job_config: JobConfig, library: Any) -> None:
    fits: Dict[int, _Fit] = {}  # by the id of their Trainer
    slices = can_slice()

    def run(original: Any, trainer: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        if trainer.state.fn != "fit" or id(trainer) in fits:
            return original(trainer, model, *args, **kwargs)
        with Training() as training:
            fit = fits[id(trainer)] = _Fit(job_config, training, trainer, model, slices)
            try:
                result = original(trainer, model, *args, **kwargs)
            except Exception as error:
                fit.slicer.failed(error)
                raise
            finally:
                del fits[id(trainer)]
            with events.tolerated(_TROUBLE):
                training.finished(trainer.current_epoch)
                if fit.resume:
                    fit.resume.checkpoints.finished()
            return result

    def restore(original: Any, connector: Any, *args: Any, **kwargs: Any) -> Any:
        path = None
        with events.tolerated(checkpoints.TROUBLE):
            fit = fits.get(id(connector.trainer))
            if fit and checkpoints.may_resume(job_config) and not _is_tuning(connector.trainer):
                fit.resume = Resume(job_config, fit.training, connector.trainer, library)
                path = fit.resume.start(asked=any(args[:1]))
        if not path:
            return original(connector, *args, **kwargs)
        # This run wrote the file, so it may hold any object. Older releases do not take the argument.
        trust = {"weights_only": False} if "weights_only" in original.__code__.co_varnames else {}
        return original(connector, path, **trust)

    def hook_restore() -> None:
        connector = library.trainer.connectors.checkpoint_connector._CheckpointConnector
        around(connector, "_restore_modules_and_callbacks", restore, checkpoints.TITLE)

    def own(names: Any) -> Any:
        return [name.replace("lightning.pytorch", library.__name__) for name in names]

    if install_feature(_TITLE, own(private.TRAININGS), lambda: around(library.Trainer, "_run", run, _TITLE)):
        install_feature(checkpoints.TITLE, own(private.RESUMING), hook_restore)


def _is_tuning(trainer: Any) -> bool:
    """The Tuner's trials run through `fit` too."""
    return any(kind.__name__.endswith("Finder") for each in trainer.callbacks for kind in type(each).__mro__)


class _Fit:
    def __init__(
        self, job_config: JobConfig, training: Training, trainer: Any, model: Any, slices: bool
    ) -> None:
        self.training, self._trainer, self._model, self._can_slice = training, trainer, model, slices
        self.slicer = Slicer(job_config, training, lambda: slicing.refusal(trainer))
        self.resume: Optional[Resume] = None
        self._slices: Optional[slicing.Slices] = None
        with events.tolerated(_TROUBLE):
            if self.slicer.wanted > 1:
                self._slices = slicing.Slices(training, trainer, model)
            training.hook(trainer.strategy, "training_step", self._step)

    def _step(self, step: Any, batch: Any, *args: Any, **kwargs: Any) -> Any:
        def step_on(part: Any) -> Any:
            return step(part, *args, **kwargs)

        def in_slices(parts: Any, shares: Any) -> Any:
            assert self._slices
            return self._slices.compute(step_on, parts, shares)

        trainer, loaded = self._trainer, None
        with events.tolerated(_TROUBLE):
            loaded = getattr(trainer.train_dataloader, "batch_size", None)
            self.training.stepping(
                trainer.current_epoch,
                trainer.max_epochs,
                trainer.estimated_stepping_batches - trainer.global_step,
            )
            if self.resume:
                self.resume.checkpoints.stepping(self._model)
        if self._slices:
            self._slices.are_done = False
        if not self._can_slice:
            return step_on(batch)
        return self.slicer.step(self._model, batch, loaded, lambda: step_on(batch), in_slices)
