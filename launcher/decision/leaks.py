"""Whether the job's memory grows with each step, or with each model that it trains."""

from itertools import pairwise

from launcher.inside.safe_train_inside.protocol import Offer, Progress
from launcher.model.run import Attempt
from launcher.remedies.free_models import FreeModels
from launcher.units import format_size

_LEAST_GROWTH = 0.25  # of the memory that the job had


def leak(attempt: Attempt) -> str:
    """In words, if it does. The first steps are left out, since they fill the optimiser and the caches."""
    for progress in attempt.events(Progress):
        samples = [sample for sample in progress.memory if sample[0] > 1][-4:]
        rates = [(b[1] - a[1]) / (b[0] - a[0]) for a, b in pairwise(samples)]
        if len(rates) < 3 or min(rates) <= max(rates) / 3:
            continue
        if min(rates) * progress.steps > _LEAST_GROWTH * (attempt.figures.limit or samples[-1][1]):
            return f"Its memory grew by about {format_size(int(rates[-1]))} with each step, which is a leak."
    return next((each.say for each in attempt.events(Offer) if each.remedy == FreeModels.name), "")
