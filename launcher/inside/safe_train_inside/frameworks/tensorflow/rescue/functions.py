"""Stands around each run of a traced function."""

import contextlib
import threading
from typing import Any, Callable, Dict, List, Optional, Set, Tuple

from .... import events
from ....features import install_feature
from ....observer.progress import progress
from ....protocol import Applied, Declined, JobConfig, Offer
from ....rescue import handlers, loop
from .. import private
from ..failures import Failures, is_out_of_memory
from ..interception import Call, Interception
from ..library import tf, version
from ..stage import Stage
from .garbage import Garbage
from .run import Run
from .step import BY_SLICE, INFERENCE_SLICES, MICRO_BATCHES, RECOMPUTE, REMEDIES, Step

_NOT_TRACED = "the training runs eagerly, outside any tf.function"


class Functions:
    def __init__(
        self,
        job_config: JobConfig,
        interception: Interception,
        stage: Stage,
        failures: Failures,
        garbage: Garbage,
    ) -> None:
        self._job_config, self._interception, self._stage = job_config, interception, stage
        self._failures, self._garbage = failures, garbage
        self._is_busy = threading.local()  # our own functions run as they are
        self._offers: Dict[str, Any] = {}
        self._applied: Set[Tuple[str, str]] = set()  # from the start, each with its fidelity
        self._slices_from_the_start = bool(
            {MICRO_BATCHES, INFERENCE_SLICES}.intersection(job_config.settings)
        )
        self._traces_gradients = False
        # While Keras predicts, its outputs pile up. This moves them to the host, if there are any.
        self.free_outputs: Optional[Callable[[], Optional[Applied]]] = None

    def install(self, _: Any) -> None:
        def subscribe() -> None:
            self._interception.function_run.subscribe(self._run)
            self._interception.tape_opened.subscribe(self._tape_opened)

        if version() >= (1, 15):
            names = (*private.REWRITING, *private.VARIABLES, *private.FUNCTIONS)
            install_feature("Rescuing a step of TensorFlow", names, subscribe)

    def offer(self, event: Offer) -> None:
        """It is sent only if it is news."""
        if self._offers.get(event.remedy) != vars(event):
            self._offers[event.remedy] = dict(vars(event))
            events.send(event)

    def _tape_opened(self, call: Call) -> Any:
        """The offers are made before any failure, since TensorFlow may abort the process at one."""
        if not tf.executing_eagerly():
            self._traces_gradients = True
            self.offer(Offer(remedy=RECOMPUTE))
            self.offer(Offer(remedy=MICRO_BATCHES))
        elif not self._traces_gradients:
            self.offer(Offer(remedy=MICRO_BATCHES, refusal=_NOT_TRACED))
        return call.proceed()

    def _run(self, call: Call) -> Any:
        if self._interception.tapes or vars(self._is_busy) or not tf.executing_eagerly():
            return call.proceed()
        self._is_busy.now = True
        try:
            run = None
            with events.tolerated("safe-train cannot rescue this job's steps"):
                run = Run(call, self._slices_from_the_start, may_fail_late=self.free_outputs is not None)
            return self._guarded(run) if run else call.proceed()
        finally:
            del self._is_busy.now

    def _guarded(self, run: Run) -> Any:
        run.take_batch()
        with self._failures.held_back() as failures:
            if run.is_likely_to_fail or self.free_outputs:
                self._prepare(run)
            try:
                result = run.go()
            except Exception as error:
                if not is_out_of_memory(error) or handlers.job_catches(self._job_config, error):
                    raise
                rescued = self._rescued(run, error)
                if not rescued:
                    raise
                result = rescued[0]
            failures.clear()
        self._stage.remedies.update(run.way.remedies)
        return result

    def _prepare(self, run: Run) -> None:
        with events.tolerated("safe-train could not keep a copy of the weights"):
            if self._stage.on_batch and run.rows:
                self._stage.on_batch(run.rows)
            if progress.phase == "evaluation":
                self.offer(Offer(remedy=INFERENCE_SLICES))
            run.copy_variables()
        if run.history.runs == 0 and any(name in self._job_config.settings for name in REMEDIES):
            with events.tolerated("safe-train could not apply the remedies to this step"):
                self._start(Step(run, self._job_config.fidelity, self._declined), run)

    def _start(self, step: Step, run: Run) -> None:
        takes_batch = run.rows or run.history.feeds
        if step.trains or (takes_batch and progress.phase == "evaluation"):
            loop.Rescue(self._job_config, step.remedies()).start()
            for event in step.applied():
                # A short last batch may have a function of its own, which is no news.
                if (event.remedy, event.fidelity) not in self._applied:
                    self._applied.add((event.remedy, event.fidelity))
                    events.send(event)

    def _declined(self, offer: Offer) -> None:
        """One of several functions may have no use for a remedy that another has."""
        is_for_it = (progress.phase == "evaluation") == (offer.remedy == INFERENCE_SLICES)
        if is_for_it and offer.remedy not in dict(self._applied):
            events.send(Declined(remedy=offer.remedy, text=offer.refusal or BY_SLICE, phase=progress.phase))

    def _rescued(self, run: Run, error: Exception) -> List[Any]:
        """The result, if there is one."""
        freers = [self._garbage.collect, *filter(None, [self.free_outputs])]
        with events.tolerated("The batch could not be done again"), contextlib.suppress(loop.GaveUp):
            step = Step(run, self._job_config.in_place_fidelity, self.offer, freers)
            return [loop.Rescue(self._job_config, step.remedies()).retry(step, error)]
        self._garbage.name_kept_models()
        return []
