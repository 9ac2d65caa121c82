"""Finds the rule by which slices add up to their batch, and says how sure that is.

It computes two small groups of examples apart and then together, and compares the losses and gradients.
"""

import math
import re
from typing import Any, Callable, List, Optional, Sequence, Tuple

from . import batches, shares
from .shares import MEAN, SUM, Rule
from .trial import Outcome, Trial

# Of the gradient's length: for 32 bits, where a card may use TF32, and for 16.
_FINE, _COARSE = 2e-3, 4e-2
# A loss that fits no rule is taken for a sum only if it is this near to one.
_NEAR = 0.25
Verdict = Tuple[str, str]  # a fidelity, and why it is no better


def lacks_memory(error: BaseException) -> bool:
    return bool(re.search(r"out of memory|ALLOC_FAILED", str(error)))


class Checks:
    def __init__(self, model: Any, trainers: Sequence[Any]) -> None:
        self._model, self._trainers = model, trainers
        self._rules: List[Rule] = []  # those that have fitted so far, the best first
        self._batches = 0
        self._failed = False
        self.verdicts: List[Verdict] = []

    def weights(
        self, batch: Any, count: int, parts: Sequence[range], loss_of: Callable[[Any], Any]
    ) -> List[float]:
        """Checks batches 1, 2, 4, 8 and so on, and any on which the rules that are left disagree."""
        self._batches += 1
        if self._batches & (self._batches - 1) == 0 and not self._failed:
            self._check(batch, count, len(parts[0]), [], loss_of)
        while True:
            found = [(rule, shares.counts(rule, batch, count)) for rule in self._rules]
            (rule, each), *others = [(rule, each) for rule, each in found if each] or [(MEAN, [1.0] * count)]
            rows = next(filter(None, (shares.telling_rows(each, other) for _, other in others)), None)
            if not rows:
                return shares.weights(rule, each, parts)
            left = len(self._rules)
            self._check(batch, count, len(parts[0]), rows, loss_of)
            if len(self._rules) == left:
                self._settle(rule, "unverified", "safe-train could not tell what the loss is a mean of")

    def _check(
        self, batch: Any, count: int, room: int, rows: List[int], loss_of: Callable[[Any], Any]
    ) -> None:
        trial = Trial(self._model, self._trainers, loss_of)
        parts, outcomes = self._try(trial, batch, count, room, rows)
        if trial.random:
            self.verdicts.append(("equivalent", "Its random layers drew other numbers"))
        if trial.moved_weights:
            self.verdicts.append(
                ("changed", f"`{trial.moved_weights[0]}` moves with each pass, and so with each slice")
            )
        elif trial.moved_numbers:
            self.verdicts.append(("unverified", f"`{trial.moved_numbers[0]}` now changes with each slice"))
        fits = []
        for rule in self._rules or shares.candidates(batch, sorted(trial.paddings), trial.classes):
            each = shares.counts(rule, batch, count)
            if each:
                weights = shares.weights(rule, each, parts)
                fits.append((_distance(outcomes, weights), weights, rule))
        distance, weights, best = min(fits, key=lambda fit: fit[0], default=(math.inf, [], MEAN))
        if distance <= (_COARSE if trial.coarse else _FINE):
            self._rules = [rule for _, other, rule in fits if all(map(math.isclose, other, weights))]
            if outcomes[-1].gradient is None:
                self.verdicts.append(("unverified", "There was no room to check the slices' gradients"))
        elif math.isfinite(outcomes[-1].loss) or not self._rules:
            rule = self._rules[0] if self._rules else SUM if best is SUM and distance < _NEAR else MEAN
            if trial.unruly or not math.isfinite(outcomes[-1].loss):
                self._settle(
                    rule, "unverified", "safe-train could not check that the slices add up to the batch"
                )
            else:
                self._settle(
                    rule,
                    "changed",
                    "The loss is no sum or mean of its examples, so the slices do not add up to it",
                )

    def _settle(self, rule: Rule, fidelity: str, why: str) -> None:
        self._rules, self._failed = [rule], True
        self.verdicts.append((fidelity, why))

    def _try(
        self, trial: Trial, batch: Any, count: int, room: int, rows: List[int]
    ) -> Tuple[List[List[int]], List[Outcome]]:
        """Groups of two are safer, since many steps mishandle a single example. Groups of one are smaller."""
        start = self._batches.bit_length() * 4
        others = [row % count for row in range(start, start + count) if row % count not in rows]
        order = [*rows, *others]
        singles, pairs = [order[:1], order[1:2]], [order[0:4:2], order[1:4:2]]
        ways = [(pairs, True), (singles, True)] if room >= 4 else [(singles, True), (pairs, True)]
        failure: Optional[str] = None
        for parts, gradients in [*ways, (singles, False)]:
            try:
                return parts, trial.run(batch, count, [*parts, parts[0] + parts[1]], gradients)
            except batches.Refusal:
                raise
            except Exception as error:
                if not gradients and lacks_memory(error):
                    raise
                failure = failure or f"{type(error).__name__}: {str(error).strip()[:120]}"
        raise batches.Refusal(f"the step fails on a part of its batch ({failure})")


def _distance(outcomes: Sequence[Outcome], weights: Sequence[float]) -> float:
    """How far the weighted parts are from the whole, as a share of their size."""
    *parts, whole = outcomes
    used = [(weight, part) for weight, part in zip(weights, parts) if weight]
    gaps = [
        abs(sum(weight * part.loss for weight, part in used) - whole.loss)
        / (sum(abs(weight * part.loss) for weight, part in used) + 1e-6)
    ]
    if whole.gradient is not None:
        gap = sum(weight * part.gradient for weight, part in used) - whole.gradient
        gaps.append(float(gap.norm() / (sum(weight * part.gradient.norm() for weight, part in used) + 1e-30)))
    return max(gaps) if all(map(math.isfinite, gaps)) else math.inf
