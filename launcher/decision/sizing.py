"""What a failure's own figures say about settings that have not been tried."""

from launcher.decision.settings import Settings
from launcher.diagnosis.figures import Figures
from launcher.knobs.model import Plan
from launcher.ladder.model import ACCUMULATION, BATCH_SIZE, INPUT_SCALE, MICRO_BATCHES

# An OOM shows only the first allocation that did not fit, and the step's peak comes later.
# More slices cost little time, and a failed attempt costs much. scripts/benchmark-rescue tests the margins.
_FIRST_MARGIN, _LATER_MARGIN = 6, 2.5
# Smaller slices starve BatchNorm and the card, so they are reached one doubling at a time.
_SMALL_SLICE = 4


def overshoot(figures: Figures) -> float:
    """At least how many times its pool the job needed."""
    limit = figures.limit or figures.pool
    return max(((figures.in_use or 0) + (figures.requested or 0)) / limit, 1) if limit else 1


def slice_size(settings: Settings, plan: Plan) -> float:
    """The examples that are in memory at once. Without a known batch, their share of it."""
    knob = plan.knobs.get(BATCH_SIZE)
    batch = settings.knobs.get(BATCH_SIZE, knob.start if knob else None)
    return (batch if isinstance(batch, int) else 1) / int(settings.knobs.get(MICRO_BATCHES, 1))


def cannot_fit(failed: Settings, new: Settings, figures: Figures, plan: Plan) -> bool:
    """True only if the job would still be too large were all its memory to shrink with the change."""
    changed = {name for name, value in new.knobs.items() if failed.knobs.get(name) != value}
    if changed - {BATCH_SIZE, ACCUMULATION, MICRO_BATCHES, INPUT_SCALE}:
        return False
    knob = plan.knobs.get(BATCH_SIZE)
    if BATCH_SIZE in changed and knob and knob.start is None and BATCH_SIZE not in failed.knobs:
        return False
    before = slice_size(failed, plan)
    # A tensor that pairs examples grows with the square of the batch, and a volume with the cube of its side.
    power = max(figures.shape.count(round(before)), 1) if figures.shape else 2
    scale = float(new.knobs.get(INPUT_SCALE, 1)) / float(failed.knobs.get(INPUT_SCALE, 1))
    return overshoot(figures) * (slice_size(new, plan) / before) ** power * scale**3 > 1


def too_few_slices(failed: Settings, new: Settings, figures: Figures) -> bool:
    """Whether a repeating `micro_batches` rung should be taken once more before the next attempt."""
    growth = int(new.knobs.get(MICRO_BATCHES, 1)) / int(failed.knobs.get(MICRO_BATCHES, 1))
    rows = _rows(figures.shape)
    if rows and rows / (2 * growth) < _SMALL_SLICE:
        return False
    return growth < (_LATER_MARGIN if MICRO_BATCHES in failed.knobs else _FIRST_MARGIN) * overshoot(figures)


def _rows(shape: tuple[int, ...]) -> int | None:
    """The examples in the tensor that did not fit, unless it looks like a convolution's kernel."""
    is_kernel = len(shape) > 3 and shape[0] == shape[1] and shape[0] in (1, 3, 5, 7)
    return shape[0] if len(shape) > 1 and not is_kernel else None
