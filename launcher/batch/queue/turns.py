"""Whose turn it is, and why a job's has not come. It is pure."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping

from launcher.batch.queue.entry import CPU_DEMAND, Entry
from launcher.results.report.words import numbers

Entries = Mapping[int, Entry]
_MOST_IN_LINE = 4
_ENDS = {"failed": "failed", "interrupted": "was interrupted", "cancelled": "was cancelled"}


def awaited(entry: Entry, entries: Entries) -> list[int]:
    """The jobs that have yet to succeed before it may start."""
    return [n for n in entry.after if n not in entries or not entries[n].is_done]


def in_order(entries: Entries) -> list[Entry]:
    """The queued jobs that can start unless another job fails, each after those that it waits for."""
    followers: dict[int, list[Entry]] = defaultdict(list)
    missing, free, order = {}, [], []
    for entry in entries.values():
        if entry.state == "queued":
            before = [n for n in awaited(entry, entries) if n not in entries or not entries[n].active]
            missing[entry.id] = len(before)
            free += [] if before else [_rank(entry)]
            for number in before:
                followers[number].append(entry)
    heapq.heapify(free)
    while free:
        order.append(entries[heapq.heappop(free)[1]])
        for follower in followers[order[-1].id]:
            missing[follower.id] -= 1
            if not missing[follower.id]:
                heapq.heappush(free, _rank(follower))
    return order


def blocked(entries: Entries) -> dict[int, str]:
    """The queued jobs that will never start unless the user does something, each with the reason."""
    able = {entry.id for entry in in_order(entries)}
    stuck = {entry.id for entry in entries.values() if entry.state == "queued" and entry.id not in able}
    return {number: _why_blocked(entries[number], entries, stuck) for number in sorted(stuck)}


def line(entries: Entries) -> list[Entry]:
    """The job whose turn it is, and then the few that might fit where it does not."""
    first: dict[tuple[int | None, int], Entry] = {}
    ready = [
        e for e in entries.values() if e.lacks_cards or (e.state == "queued" and not awaited(e, entries))
    ]
    for entry in sorted(ready, key=_rank):
        first.setdefault((None if entry.demand == CPU_DEMAND else entry.sweep, entry.demand), entry)
    return [e for place, e in enumerate(first.values()) if place < _MOST_IN_LINE or e.demand == CPU_DEMAND]


def leads_to(number: int, after: Iterable[int], entries: Entries) -> bool:
    """Whether one of these jobs is that one, or waits for it."""
    seen, left = set(), list(after)
    while left:
        if (each := left.pop()) not in seen:
            seen.add(each)
            left += entries[each].after if each in entries else []
    return number in seen


def _rank(entry: Entry) -> tuple[int, int]:
    return -entry.priority, entry.id


def _why_blocked(entry: Entry, entries: Entries, stuck: set[int]) -> str:
    before = awaited(entry, entries)
    if gone := [n for n in before if n not in entries]:
        return f"It waits for {numbers(gone)}, which the queue no longer has. Cancel it, and add it again."
    if ended := [n for n in before if entries[n].over]:
        how = _ENDS[entries[ended[0]].state] if len(ended) == 1 else "did not succeed"
        return f"It waits for {numbers(ended)}, which {how}. It starts once a retry succeeds."
    return f"It waits for {numbers(n for n in before if n in stuck)}, which cannot start."
