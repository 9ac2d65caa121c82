"""The same batch and the same update, computed a slice at a time."""

from collections.abc import Sequence
from dataclasses import replace

from launcher.inside.safe_train_inside.protocol import Applied
from launcher.model.failure import Figures, Kind
from launcher.model.job import Plan
from launcher.model.ladder import BATCH_SIZE, Change, Value
from launcher.model.run import Attempt
from launcher.model.settings import Settings
from launcher.remedies import values
from launcher.remedies.in_job import InJob
from launcher.remedies.remedy import NoChange, Review, Situation

NAME = "micro_batches"
_UNKNOWN_BATCH = 1024
# An OOM shows only the first allocation that did not fit, and the step's peak comes later.
# More slices cost little time, and a failed attempt costs much. scripts/benchmark-rescue tests the margins.
_FIRST_MARGIN, _LATER_MARGIN = 6, 2.5
# Smaller slices starve BatchNorm and the card, so they are reached one doubling at a time.
_SMALL_SLICE = 4


class MicroBatches(InJob):
    name = NAME
    counted = slices = may_fall_short = True
    condition = "for a step of Keras, Trainer or Lightning"
    phases = (*InJob.phases, "evaluation")
    words = "computing each batch in slices, with one update"

    def read(self, text: str) -> Change:
        return values.count(NAME, text, " or `double`")

    def step(self, change: Change, settings: Settings, situation: Situation) -> dict[str, Value]:
        current, most = slices(settings), _batch(settings, situation.plan) or _UNKNOWN_BATCH
        for last in situation.attempts[-1:]:
            applied = [each for each in last.events(Applied) if each.remedy == NAME]
            current = max([current, *(int(each.value) for each in applied)])
            # The batch that the framework reported is surer than the one found in the source.
            most = self.offer(last).most or max(filter(None, (each.batch for each in applied)), default=most)
        most = int(situation.learned.get(NAME, most))
        count = min(int(values.wanted(change, 1, current)), most)
        if count <= current:
            raise NoChange(
                f"the batch is in {current} slices already" if current > 1 else "the batch is too small"
            )
        return {NAME: count}

    def review(self, settings: Settings, situation: Situation) -> Review | None:
        if declined := super().review(settings, situation):
            return declined
        last = situation.attempts[-1]
        if last.kind is Kind.GPU_OOM and not any(each.remedy == NAME for each in last.events(Applied)):
            reason = "no step was split before the failure"
            return Review(f"{NAME} had no effect: {reason}.", settings.without(reason, NAME))
        if _spent(situation.attempts) and BATCH_SIZE in situation.plan.knobs:
            reason = "more slices met the same allocation again"
            kept = replace(settings, dropped={**settings.dropped, NAME: reason})
            return Review(f"{NAME} stays as it is: {reason}.", kept)
        return None

    def memory_left(self, failed: Settings, new: Settings, figures: Figures, plan: Plan) -> float:
        return float((slices(failed) / slices(new)) ** growth(failed, figures, plan))

    def too_timid(self, failed: Settings, new: Settings, figures: Figures) -> bool:
        more, shape = slices(new) / slices(failed), figures.shape
        is_kernel = len(shape) > 3 and shape[0] == shape[1] and shape[0] in (1, 3, 5, 7)
        if len(shape) > 1 and not is_kernel and shape[0] / (2 * more) < _SMALL_SLICE:
            return False
        return more < (_LATER_MARGIN if NAME in failed.knobs else _FIRST_MARGIN) * figures.overshoot

    def seems_to_apply(self, attempt: Attempt) -> bool:
        return bool(attempt.figures.in_keras)


def slices(settings: Settings) -> int:
    return int(settings.knobs.get(NAME, 1))


def growth(settings: Settings, figures: Figures, plan: Plan) -> int:
    """A tensor that pairs examples grows with the square of their number."""
    rows = round((_batch(settings, plan) or 1) / slices(settings))
    return max(figures.shape.count(rows), 1) if figures.shape else 2


def _batch(settings: Settings, plan: Plan) -> int | None:
    knob = plan.knobs.get(BATCH_SIZE)
    batch = settings.knobs.get(BATCH_SIZE, knob.start if knob else None)
    return batch if isinstance(batch, int) else None


def _spent(attempts: Sequence[Attempt]) -> bool:
    """Whether more slices met the very same allocation again, which therefore does not shrink with them."""
    if len(attempts) < 2:
        return False
    before, last = attempts[-2:]
    same = (before.figures.requested, before.figures.shape) == (last.figures.requested, last.figures.shape)
    return 1 < slices(before.position) < slices(last.position) and same and bool(last.figures.requested)
