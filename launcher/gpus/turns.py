"""Whose turn it is, among the launchers that wait. It is pure.

The earlier goes first. A later one may take a card only while the earlier would have to wait anyway.
So nobody waits for longer than the jobs that came before, and one more.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from launcher.gpus.choice import CardState, ranked


class Waiter(NamedTuple):
    pid: int
    ticket: int
    gpus: int
    share: bool
    sizes: Mapping[str, int]  # the cards that could serve it, and the free memory that it needs on each
    label: str = ""


def kept_cards(states: Sequence[CardState], waiters: Sequence[Waiter]) -> dict[str, Waiter]:
    """The cards that a newcomer must leave alone, and for whom."""
    kept: dict[str, Waiter] = {}
    for waiter in sorted(waiters, key=lambda each: each.ticket):
        left = [state for state in states if state.card.key not in kept and state.card.key in waiter.sizes]
        ready = [card.key for card in ranked(left, waiter.sizes, waiter.share)]
        due = {*ready, *(state.card.key for state in left if _only_overtaken(state, waiter))}
        if len(due) >= waiter.gpus:
            kept |= dict.fromkeys(ready[: waiter.gpus] if len(ready) >= waiter.gpus else due, waiter)
    return kept


def _only_overtaken(state: CardState, waiter: Waiter) -> bool:
    later = [hold.ticket > waiter.ticket for hold in state.holds]
    return any(later) and (waiter.share or all(later))
