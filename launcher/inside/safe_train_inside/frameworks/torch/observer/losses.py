"""Reads from a loss's graph whether the script divided it by the number of passes."""

import math
from typing import Any, List, Optional, Sequence, Tuple

# The constants that a loss was last multiplied by, and whether a plain mean lies below them.
Scaling = Tuple[List[float], bool]
_MEAN = 1  # in PyTorch's own list of reductions


def scaling(loss: Any) -> Scaling:
    factors: List[float] = []
    node: Any = getattr(loss, "grad_fn", None)
    while type(node).__name__.startswith(("DivBackward", "MulBackward", "ToCopyBackward")):
        below = [each for each, _ in node.next_functions]
        if below[0] is None or any(each is not None for each in below[1:]):
            return factors, False
        if not type(node).__name__.startswith("ToCopy"):
            number = _number(node)
            if number:
                factors.append(1 / number if type(node).__name__.startswith("Div") else number)
        node = below[0]
    return factors, _is_mean(node)


def averaged(passes: Sequence[Scaling]) -> Optional[bool]:
    count = len(passes)
    if count == 1 or all(any(math.isclose(f * count, 1, rel_tol=1e-6) for f in each) for each, _ in passes):
        return True
    return False if all(mean for _, mean in passes) else None


def _number(node: Any) -> Optional[float]:
    # Reading what a hook has packed may compute a block again, and reading a card's tensor makes it wait.
    if getattr(getattr(node, "_raw_saved_other", None), "unpack_hook", None):
        return None
    other: Any = getattr(node, "_saved_other", None)
    if hasattr(other, "device"):
        return float(other) if other.device.type == "cpu" and other.dim() == 0 else None
    return None if other is None else float(other)


def _is_mean(node: Any) -> bool:
    return type(node).__name__.startswith("MeanBackward") or getattr(node, "_saved_reduction", 0) == _MEAN
