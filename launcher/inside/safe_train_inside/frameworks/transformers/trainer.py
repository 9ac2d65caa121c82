"""The hooks on a Trainer. Nothing is put on the Trainer itself, which the job may copy or save."""

from typing import Any, Dict, NamedTuple, Optional

from ... import events
from ...observer import progress as observer
from ...observer.progress import progress
from ...patching import around
from ...protocol import JobConfig
from ..torch.trainers import journal
from ..torch.trainers.slicer import Slicer
from . import slicing
from .resume import Resume

_TROUBLE = "safe-train cannot resume this Trainer"


class _Training(NamedTuple):
    slicer: Slicer
    resume: Optional[Resume]


_trainings: Dict[int, _Training] = {}  # by the id of their Trainer


def install(job_config: JobConfig, module: Any) -> None:
    def begin(trainer: Any) -> None:
        slicer = Slicer(
            job_config,
            trainer.model,
            lambda: slicing.refusal(trainer, module),
            lambda: trainer._train_batch_size,
        )
        _trainings[id(trainer)] = _Training(slicer, None)
        if journal.may_resume(job_config):
            _trainings[id(trainer)] = _Training(slicer, Resume(job_config, trainer, module))

    def train(
        original: Any, trainer: Any, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        with events.tolerated(_TROUBLE):
            begin(trainer)
            resume = _trainings[id(trainer)].resume
            resume_from_checkpoint = (
                resume.start(resume_from_checkpoint) if resume else resume_from_checkpoint
            )
        slicer, resume = _trainings[id(trainer)]
        try:
            with slicer.training():
                result = original(trainer, resume_from_checkpoint, *args, **kwargs)
            progress.trained, progress.epochs = True, int(trainer.state.epoch or 0)
            return result
        finally:
            _trainings.pop(id(trainer), None)
            with events.tolerated(_TROUBLE):
                if resume:
                    resume.end()
                observer.report()

    def training_step(original: Any, trainer: Any, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        slicer, resume = _trainings.get(id(trainer), (None, None))
        if slicer is None:
            return original(trainer, model, inputs, *args, **kwargs)
        progress.total_steps, progress.total_epochs = trainer.state.max_steps, trainer.state.num_train_epochs
        progress.epochs = int(trainer.state.epoch or 0)
        if resume and resume.journal.waiting:
            with events.tolerated(_TROUBLE):
                resume.journal.stepping(inputs, [trainer.optimizer])
        slicer.model = trainer.model  # `model_init` makes it late
        try:
            if slicer.wanted > 1:
                return slicing.step(slicer, original, trainer, model, inputs, *args, **kwargs)
            return original(trainer, model, inputs, *args, **kwargs)
        except Exception:
            slicer.failed_in_step(inputs)
            raise

    def save(original: Any, trainer: Any, *args: Any, **kwargs: Any) -> Any:
        resume = _trainings[id(trainer)].resume if id(trainer) in _trainings else None
        result = original(trainer, *args, **kwargs)
        if resume:
            with events.tolerated(_TROUBLE):
                resume.saved()
        return result

    for name, hook in {"train": train, "training_step": training_step, "_save_checkpoint": save}.items():
        around(module.Trainer, name, hook, __name__)
