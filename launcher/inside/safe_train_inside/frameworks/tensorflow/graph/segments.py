"""Cuts a forward pass into the segments that need the least memory. Pure: it knows only sizes.

The backward pass computes one segment again at a time, from the last to the first. It then holds that
segment's activations, and every value that crosses a cut before it. So more segments do not always need less.
"""

from typing import Dict, List, NamedTuple, Optional, Sequence, Tuple

_MOST_CUTS = 96  # the places that are considered


class Value(NamedTuple):
    """One that could be computed again. Positions count the operations of the forward pass."""

    made: int
    last_used: int  # in the forward pass
    size: int
    saved: bool  # the backward pass reads it


class Plan(NamedTuple):
    starts: List[int]  # of the segments
    before: int  # the bytes that are held without it
    after: int

    @property
    def helps(self) -> bool:
        return self.after < 0.9 * self.before


def plan(values: Sequence[Value], length: int) -> Plan:
    values = sorted(values)
    before = sum(value.size for value in values if value.saved)
    places = [0, *_narrow_places(values, length), length]
    crossing = [[value for value in values if value.made < at <= value.last_used] for at in places]
    saved = [sum(value.size for value in values if value.saved and value.made < at) for at in places]
    # For each segment: what it keeps for later ones, and all that it holds while it is computed again.
    costs: Dict[Tuple[int, int], Tuple[int, int]] = {}
    for end in range(1, len(places)):
        for start in range(end):
            kept = sum(value.size for value in crossing[end] if value.made >= places[start])
            costs[start, end] = kept, saved[end] - saved[start]
    best, low, high = [0], 0, before
    while high - low > high / 50 + 1:
        limit = (low + high) // 2
        found = _within(limit, costs, len(places))
        if found is None:
            low = limit
        else:
            best, high = found, limit
    return Plan([places[at] for at in best], before, high)


def _narrow_places(values: Sequence[Value], length: int) -> List[int]:
    """In each stretch of the pass, the place that the fewest bytes cross."""
    change, made = [0] * (length + 2), [0] * (length + 1)
    for value in values:
        change[value.made + 1] += value.size
        change[value.last_used + 1] -= value.size
        made[value.made + 1] += value.size
    total, alive, passed = sum(made) or 1, 0, 0
    best: Dict[int, Tuple[int, int]] = {}
    for at in range(1, length):
        alive, passed = alive + change[at], passed + made[at]
        stretch = passed * _MOST_CUTS // total
        best[stretch] = min(best.get(stretch, (alive, at)), (alive, at))
    return sorted(at for _, at in best.values())


def _within(limit: int, costs: Dict[Tuple[int, int], Tuple[int, int]], count: int) -> Optional[List[int]]:
    """Segments that never hold more than the limit. Up to each place, the way that keeps least is best."""
    ways: Dict[int, Tuple[int, List[int]]] = {0: (0, [])}
    for end in range(1, count):
        options = [
            (kept + costs[start, end][0], start)
            for start, (kept, _) in ways.items()
            if kept + costs[start, end][1] <= limit
        ]
        if options:
            kept, start = min(options)
            ways[end] = kept, [*ways[start][1], start]
    return ways[count - 1][1] if count - 1 in ways else None
