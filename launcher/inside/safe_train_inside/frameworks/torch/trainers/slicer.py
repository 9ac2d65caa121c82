"""`micro_batches`: gives a trainer's own step one slice of the batch after another.

1. The loader, the updates and the schedule stay as they are.
2. The step is the script's Python, and may couple the examples. So slices are `unverified` at best.
3. Nothing is tried out. The step runs once for each slice, and `shares` weights it by the loss's own graph.
4. A step that fails on the slices of its first batch gets the batch whole.
"""

import re
import traceback
from typing import Any, Callable, Iterator, Optional, Sequence

from .... import events
from ....features import install_feature
from ....protocol import JobConfig, Offer
from ....rescue import slicing
from ....rescue.slicing import NAME
from ..observer import models, one_pass
from . import batches, private
from .batches import Refusal
from .shares import Divisors, Shares
from .training import Training

TITLE = "Computing a batch in slices"
_MEMORY = re.compile(r"out of memory|ALLOC_FAILED")
InSlices = Callable[[Iterator[Any], Shares], Any]


def can_slice() -> bool:
    return install_feature(TITLE, private.SLICES, lambda: None)


class Slicer:
    """For one training. `refusal` gives the trainer's own reason, if any, why its step cannot be cut."""

    def __init__(self, job_config: JobConfig, training: Training, refusal: Callable[[], str]) -> None:
        self._least, self._training, self._refusal = job_config.fidelity, training, refusal
        self.wanted = int(job_config.settings.get(NAME, 1))
        self._label: Optional[slicing.Label] = None
        self._why_not = "safe-train could not tell whether this batch can be cut"
        self._divisors = Divisors()

    def step(
        self,
        model: Any,
        batch: Any,
        loaded: Optional[int],
        whole: Callable[[], Any],
        in_slices: InSlices,
        items: Any = None,
    ) -> Any:
        """What `whole` or `in_slices` returns. `loaded` is the loader's batch size."""
        if self._label is None:
            self._offer(model, batch, loaded)
        if self.wanted > 1:
            is_first = NAME not in self._training.remedies
            try:
                count = batches.size(batch, loaded)
                spans = self._spans(count, is_first)
                if len(spans) > 1:
                    parts = (batches.rows(batch, slice(each.start, each.stop), count) for each in spans)
                    with one_pass(model, count):
                        return in_slices(parts, Shares(model, [*map(len, spans)], self._divisors, items))
            except Refusal as refusal:
                self._decline(str(refusal))
            except Exception as error:
                if not is_first or _MEMORY.search(str(error)):
                    raise
                model.zero_grad()
                self._decline(f"the step fails on a part of its batch ({error!r:.120})")
        return whole()

    def failed(self, error: BaseException) -> None:
        calls = {frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)}
        if _MEMORY.search(str(error)) and not calls & {"training_step", "backward"}:
            events.send(
                Offer(remedy=NAME, refusal="the memory ran out outside the forward and backward pass")
            )

    def _offer(self, model: Any, batch: Any, loaded: Optional[int]) -> None:
        """It is sent at the first step, since a job that is ended for being slow meets no error."""
        self._label, count = slicing.UNPROVEN, None
        with events.tolerated(self._why_not):
            if models.has_batch_statistics(model):
                self._label = slicing.BATCH_STATISTICS
            try:
                count = batches.size(batch, loaded)
                self._why_not = self._refusal() or _refusal_of(model)
            except Refusal as refusal:
                self._why_not = str(refusal)
        events.send(Offer(remedy=NAME, refusal=self._why_not) if self._why_not else self._label.offer(count))

    def _spans(self, count: int, is_first: bool) -> Sequence[range]:
        assert self._label
        refusal = self._why_not or self._label.refusal(self._least)
        if refusal:
            raise Refusal(refusal)
        slices = min(self.wanted, self._label.most(count))
        if is_first and slices > 1:
            events.send(self._label.applied(count, slices))
            self._training.remedies.append(NAME)
            # Only slices of different sizes tell `len(x)` from a constant. Many steps mishandle one example.
            slices = next((each for each in range(slices, count // 2 + 1) if count % each), slices)
        return slicing.spans(count, slices)

    def _decline(self, why: str) -> None:
        self.wanted = 1
        events.send(slicing.declined(why))


def _refusal_of(model: Any) -> str:
    if any(each._backward_hooks or each._post_accumulate_grad_hooks for each in model.parameters()):
        return "the script has hooks on its weights' gradients, which would see each slice"
    if any("SyncBatchNorm" in type(layer).__name__ for layer in model.modules()):
        return "the model shares its batch statistics with other ranks"
    return ""
