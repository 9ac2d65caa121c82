"""The hooks on a fit. Nothing is put on the Trainer or the model, which the job may copy or save."""

from typing import Any, Dict, Optional

from ... import events
from ...observer import progress as observer
from ...observer.progress import progress
from ...patching import around
from ...protocol import JobConfig
from ..torch.trainers import journal
from ..torch.trainers.slicer import Slicer
from . import slicing
from .resume import Resume, is_a_search

_TROUBLE = "safe-train cannot resume this Lightning fit"


class _Fit:
    def __init__(self, slicer: Slicer) -> None:
        self.slicer = slicer
        self.resume: Optional[Resume] = None


_fits: Dict[int, _Fit] = {}  # by the id of their Trainer


def install(job_config: JobConfig, library: Any) -> None:
    def run(original: Any, trainer: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        if trainer.state.fn != "fit" or id(trainer) in _fits:
            return original(trainer, model, *args, **kwargs)
        slicer = Slicer(
            job_config, model, lambda: slicing.refusal(trainer), lambda: slicing.batch_size(trainer)
        )
        fit = _fits[id(trainer)] = _Fit(slicer)
        try:
            with slicer.training():
                result = original(trainer, model, *args, **kwargs)
            progress.trained, progress.epochs = not is_a_search(trainer), trainer.current_epoch
            with events.tolerated(_TROUBLE):
                if fit.resume:
                    fit.resume.journal.finished()
            return result
        finally:
            del _fits[id(trainer)]
            with events.tolerated(_TROUBLE):
                if fit.resume:
                    fit.resume.end()
                observer.report()

    def restore(original: Any, connector: Any, path: Any = None, *args: Any, **kwargs: Any) -> Any:
        trainer, ours = connector.trainer, None
        with events.tolerated(_TROUBLE):
            if id(trainer) in _fits and journal.may_resume(job_config) and not is_a_search(trainer):
                resume = _fits[id(trainer)].resume = Resume(job_config, trainer, library)
                ours = resume.start()
        if ours:
            # This run wrote the file, so it may hold any object. Older releases do not take the argument.
            trust = {"weights_only": False} if "weights_only" in original.__code__.co_varnames else {}
            return original(connector, ours, **trust)
        return original(connector, path, *args, **kwargs)

    def save(
        original: Any, trainer: Any, filepath: Any, weights_only: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        result = original(trainer, filepath, weights_only, *args, **kwargs)
        resume = _resume_of(trainer)
        if resume and not weights_only:
            with events.tolerated(_TROUBLE):
                resume.saved(str(filepath))
        return result

    def iterate(original: Any, fetcher: Any) -> Any:
        for fit in list(_fits.values()):
            if fit.resume:
                with events.tolerated(_TROUBLE):
                    fit.resume.loader_begins(fetcher)
        return original(fetcher)

    def step(original: Any, closure: Any, *args: Any, **kwargs: Any) -> Any:
        loop = getattr(getattr(closure._step_fn, "func", None), "__self__", None)
        fit = loop and _fits.get(id(loop.trainer))
        if not fit:
            return original(closure, *args, **kwargs)
        try:
            if fit.slicer.wanted > 1:
                return slicing.step(fit.slicer, original, closure, loop)
            return original(closure, *args, **kwargs)
        except Exception:
            fit.slicer.failed_in_step(next(iter(closure._step_fn.args[0].values())))
            raise

    def arguments(original: Any, loop: Any, kwargs: Any, batch: Any, *args: Any) -> Any:
        trainer = loop.trainer
        progress.epochs, progress.total_epochs = (
            trainer.current_epoch,
            max(trainer.max_epochs or 0, 0) or None,
        )
        resume = _resume_of(trainer)
        if resume and resume.journal.waiting:
            with events.tolerated(_TROUBLE):
                resume.journal.stepping(batch, trainer.optimizers)
        return original(loop, kwargs, batch, *args)

    loops = library.loops
    connector = library.trainer.connectors.checkpoint_connector._CheckpointConnector
    around(library.Trainer, "_run", run, __name__)
    around(library.Trainer, "save_checkpoint", save, __name__)
    around(connector, "_restore_modules_and_callbacks", restore, __name__)
    around(loops.fetchers._DataFetcher, "__iter__", iterate, __name__)
    around(loops._TrainingEpochLoop, "_build_kwargs", arguments, __name__)
    around(loops.optimization.automatic.Closure, "closure", step, __name__)


def _resume_of(trainer: Any) -> Optional[Resume]:
    return _fits[id(trainer)].resume if id(trainer) in _fits else None
