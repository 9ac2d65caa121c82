"""When the guard is worth its cost in a job that has not run short of memory. It only decides."""

from typing import Dict, List, Optional, Sequence, Tuple

FIRST_STEPS = 20  # of a model: a GAN's generator, or a penalty, may have its turn only every so often
STEPS = 3  # after any other sign: what one step leaves behind is in the way of the next
PER_STEP = 100_000  # operators, which bounds a job that never steps
_START = 300_000  # operators that any job may have guarded
_PER_SECOND = 200  # and as time passes: at some tens of µs each, under 1% of it
_CROWDED = 1.25  # times the most memory that the job has needed
_QUICK = 1e-3  # seconds of CPU time in a step, of which the hooks alone would take over 2%


class Speed:
    def __init__(self) -> None:
        self.steps = 0
        self._since = 0.0

    def is_quick(self, cpu_seconds: float) -> bool:
        """Of the steps since it was last asked."""
        steps, spent = self.steps, cpu_seconds - self._since
        self.steps, self._since = 0, cpu_seconds
        return spent < steps * _QUICK


class Inputs:
    """The largest that one model has been given."""

    def __init__(self) -> None:
        self._most: Dict[Tuple[int, ...], List[int]] = {}

    def are_new(self, shapes: Sequence[Sequence[int]], learning: bool) -> bool:
        """Attention grows with the square of one axis, so each axis counts, as well as the whole."""
        total = sum(map(_product, shapes))
        sizes = [total, *(total * axis for shape in shapes[:8] for axis in shape)]
        kind = (learning, *map(len, shapes[:8]))
        most = self._most.get(kind)
        self._most[kind] = sizes if most is None else [max(pair) for pair in zip(sizes, most)]
        return self._most[kind] != most


class Room:
    """The least that other programs have left of a card."""

    def __init__(self) -> None:
        self._least = float("inf")

    def has_shrunk(self, figures: Optional[Tuple[int, int]]) -> bool:
        if figures is None or figures[0] >= min(self._least, figures[1] * _CROWDED):
            return False
        self._least = figures[0]
        return True


def affordable(guarded: int, seconds: float, is_likely: bool) -> bool:
    """A weak sign may never use up what the strong ones need."""
    return guarded < _PER_SECOND * seconds + (_START if is_likely else 0)


def _product(shape: Sequence[int]) -> int:
    total = 1
    for axis in shape:
        total *= axis
    return total
