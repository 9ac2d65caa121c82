"""The ways in which a batch's loss may be made of its examples' losses.

A loss is a sum, or a mean over something: examples, labels that are not padding, or weighted classes.
"""

import sys
from typing import Any, List, NamedTuple, Optional, Sequence, Tuple

from . import batches

torch: Any = sys.modules["torch"]
_PADDING = (-100, 0)


class Rule(NamedTuple):
    over: str  # nothing, examples, entries or values
    field: Tuple[Any, ...] = ()  # the batch's tensor that is counted
    padding: int = 0  # the entry that does not count
    shift: int = 0  # a language model has no label for its first token
    classes: Any = None  # their weights


SUM, MEAN = Rule("nothing"), Rule("examples")


def candidates(batch: Any, paddings: Sequence[int], classes: Any) -> List[Rule]:
    """The simplest first. `paddings` and `classes` are what a cross-entropy was seen to be given."""
    rules = [MEAN, SUM]
    for field, tensor in batches.tensors(batch):
        whole = not (tensor.is_floating_point() or tensor.is_complex())
        if whole and tensor.dim() == 1:
            rules.append(Rule("values", field))  # lengths
        for padding in sorted({*paddings, *_PADDING}) if whole else [0]:
            for shift in range(min(tensor.dim(), 2)):
                rules.append(Rule("entries", field, padding, shift))
                if whole and classes is not None:
                    rules.append(Rule("entries", field, padding, shift, classes))
    return rules


def counts(rule: Rule, batch: Any, count: int) -> Optional[List[float]]:
    """How much each example counts. None where the rule does not fit the batch."""
    if not rule.field and rule.over in ("nothing", "examples"):
        return [1.0] * count
    tensor = dict(batches.tensors(batch)).get(rule.field)
    if tensor is None:
        return None
    if rule.over == "values":
        return [float(each) for each in tensor.tolist()] if tensor.min() >= 0 else None
    tensor = tensor[:, rule.shift :] if rule.shift else tensor
    counted = tensor != rule.padding
    if rule.classes is not None:
        labels = tensor.long() * counted
        if not labels.numel() or labels.min() < 0 or labels.max() >= len(rule.classes):
            return None
        counted = rule.classes.to(labels.device)[labels] * counted
    return [float(each) for each in counted.reshape(count, -1).sum(1).tolist()]


def weights(rule: Rule, each: Sequence[float], parts: Sequence[Sequence[int]]) -> List[float]:
    """What to multiply each part's loss by, so that they add up to the loss of all together."""
    if rule is SUM:
        return [1.0] * len(parts)
    sums = [sum(each[row] for row in part) for part in parts]
    if not any(sums):
        sums = [len(part) for part in parts]
    return [one / sum(sums) for one in sums]


def telling_rows(first: Sequence[float], second: Sequence[float]) -> List[int]:
    """The two examples on which two rules differ most. None if they agree on all."""
    total, other = sum(first) or 1, sum(second) or 1
    gaps = {
        row: (a / total - b / other) / (a / total + b / other)
        for row, (a, b) in enumerate(zip(first, second))
        if a or b
    }
    if not gaps or max(map(abs, gaps.values())) < 1e-9:
        return []
    return [min(gaps, key=gaps.__getitem__), max(gaps, key=gaps.__getitem__)]
