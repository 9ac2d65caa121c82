"""`micro_batches`: cuts each batch of a trainer, and tells the launcher what that means."""

from contextlib import contextmanager
from typing import Any, Callable, Iterator, List, NamedTuple, Optional

from .... import events
from ....observer.progress import progress, training
from ....protocol import FIDELITIES, Applied, Declined, JobConfig, Offer, keeps
from ..observer import models, unseen
from . import batches
from .batches import Refusal

NAME = "micro_batches"
_ELSEWHERE = "the memory ran out outside the trainer's own forward and backward pass"


class Slice(NamedTuple):
    rows: slice
    size: int
    weight: float  # of its loss


class Slicer:
    """For one training. `refusal` gives the trainer's own reason, if any, why its step cannot be cut."""

    def __init__(
        self, job_config: JobConfig, model: Any, refusal: Callable[[], str], loaded: Callable[[], Any]
    ) -> None:
        self.model, self._refusal, self._loaded = model, refusal, loaded
        self._least = job_config.fidelity
        self.wanted = int(job_config.settings.get(NAME, 1))
        self.count = 0  # of the examples in the latest batch
        self._checks: Any = None
        self._verdicts: Any = None
        self._offered = self._statistics = False

    def cut(self, batch: Any, loss_of: Callable[[Any], Any], *trainers: Any) -> Optional[List[Slice]]:
        """None if the batch is to be computed whole.

        `loss_of` must tell neither loggers nor other ranks. It may leave state in the model or in `trainers`.
        """
        try:
            if self._checks is None:
                from .checks import Checks  # a healthy job does without its imports

                self._offer_for(batch)
                self._checks = Checks(self.model, trainers)
            return self._cut(batch, loss_of)
        except Refusal as refusal:
            self.wanted = 1
            events.send(Declined(remedy=NAME, text=str(refusal)))
            events.say(f"The batch is computed whole, since {refusal}.")
            return None

    def _cut(self, batch: Any, loss_of: Callable[[Any], Any]) -> Optional[List[Slice]]:
        count = self.count = batches.size(batch, self._loaded())
        spans = batches.spans(count, min(self.wanted, self._most(count)))
        if len(spans) < 2:
            return None
        parts = [range(count)[span] for span in spans]
        with unseen():
            weights = self._checks.weights(batch, count, parts, loss_of)
        if self._verdicts != set(self._checks.verdicts):
            self._verdicts = set(self._checks.verdicts)
            self._report(count, len(spans))
        # A slice that has only padding has no mean, and adds nothing.
        return [Slice(*each) for each in zip(spans, map(len, parts), weights) if each[2]]

    def _most(self, count: int) -> int:
        """Batch statistics need two examples."""
        return count // 2 if self._statistics else count

    def _report(self, count: int, slices: int) -> None:
        verdicts = sorted(self._verdicts)
        if self._statistics:
            verdicts.append(
                ("changed", f"Batch statistics were taken over {-(-count // slices)} examples, not {count}")
            )
        fidelity = max((each for each, _ in verdicts), key=FIDELITIES.index, default="exact")
        reasons = " ".join(f"{why}." for each, why in verdicts if each == fidelity)
        if not keeps(fidelity, self._least):
            raise Refusal(
                f"the result would be {fidelity}, and the fidelity must be {self._least}. {reasons}".rstrip(
                    "."
                )
            )
        say = (
            f"Each batch of {count} was computed in {slices} slices, with the same updates. {reasons}".strip()
        )
        events.send(
            Applied(
                remedy=NAME,
                value=slices,
                fidelity=fidelity,
                phase="training",
                step=progress.steps,
                batch=count,
                say=say,
            )
        )

    def _offer_for(self, batch: Any) -> Offer:
        """Raises Refusal."""
        hooks = ("_backward_hooks", "_post_accumulate_grad_hooks")
        if any(getattr(weight, name, None) for weight in self.model.parameters() for name in hooks):
            raise Refusal("the script has hooks on its weights' gradients, which would see each slice")
        if self._refusal():
            raise Refusal(self._refusal())
        if any("SyncBatchNorm" in type(layer).__name__ for layer in self.model.modules()):
            raise Refusal("the model shares its batch statistics with other ranks")
        self._statistics = models.has_batch_statistics(self.model)
        is_random = training.random_layers or models.has_dropout(self.model)
        fidelity = "changed" if self._statistics else "equivalent" if is_random else "exact"
        return Offer(
            remedy=NAME, fidelity=fidelity, most=max(1, self._most(batches.size(batch, self._loaded())))
        )

    def failed_in_step(self, batch: Any) -> None:
        self._offered = True
        with events.tolerated("safe-train could not tell whether this batch can be cut"):
            try:
                events.send(self._offer_for(batch))
            except Refusal as refusal:
                events.send(Offer(remedy=NAME, refusal=str(refusal)))

    @contextmanager
    def training(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._offered and "out of memory" in str(error):
                events.send(Offer(remedy=NAME, refusal=self._refusal() or _ELSEWHERE))
            raise
