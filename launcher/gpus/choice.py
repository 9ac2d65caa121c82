"""Which cards are ready for a job, which is best, and whose turn it is. It is pure."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from launcher.errors import UserError
from launcher.gpus.cards import Card
from launcher.units import MIB, Size

DEFAULT_MIN_FREE = Size(share=0.2)
# Idle cards differ by a few MiB. That is a tie, which load settles.
_TIE = 64 * MIB
_IDLE_LOAD = 10  # a desktop causes this much
# Two cards of one size differ a little in what they report, as with ECC on and off.
_LARGER = 1.1


class Need(NamedTuple):
    min_free: Size = DEFAULT_MIN_FREE
    least_free: Mapping[str, int] = {}  # bytes, where more is known of a card
    avoid: frozenset[str] = frozenset()  # cards to take last
    larger_than: int = 0  # the size of a card that the job does not fit


class Hold(NamedTuple):
    """One safe-train on one card."""

    pid: int  # 0 if it cannot be seen
    ticket: int = 0  # when it asked; an earlier one is lower
    promised: int = 0
    taken: int = 0  # as far as NVML shows
    label: str = ""
    job_key: str = ""  # the same for runs of one job that differ only in such things as the seed


class CardState(NamedTuple):
    """A card, with the safe-trains that are on it."""

    card: Card
    holds: tuple[Hold, ...] = ()

    @property
    def room(self) -> int | None:
        """Its free memory, less what is promised and not yet taken."""
        owed = sum(max(hold.promised - hold.taken, 0) for hold in self.holds)
        return None if self.card.free is None else max(self.card.free - owed, 0)

    @property
    def unpromised(self) -> int:
        return max((self.card.total or 0) - sum(hold.promised for hold in self.holds), 0)

    def admits(self, size: int, share: bool) -> bool:
        card = self.card
        if card.fault or (card.exclusive and (card.holders or self.holds)) or (self.holds and not share):
            return False
        return self.room is None or self.room >= size


def is_larger(card: Card, size: int) -> bool:
    return not size or (card.total or 0) >= size * _LARGER


def needed_free(card: Card, need: Need) -> int:
    beyond = int(need.larger_than * (1 + _LARGER) / 2)
    return max(need.min_free.on(card.total or 0), need.least_free.get(card.key, 0), beyond)


def sizes_needed(cards: Sequence[Card], need: Need) -> dict[str, int]:
    """The free memory that the job needs on each card that could ever serve it."""
    return {
        card.key: needed_free(card, need)
        for card in cards
        if not card.fault
        and is_larger(card, need.larger_than)
        and (card.total is None or needed_free(card, need) <= card.total)
    }


def ranked(
    states: Sequence[CardState], sizes: Mapping[str, int], share: bool, avoid: frozenset[str] = frozenset()
) -> list[Card]:
    """The cards that are ready, best first."""

    def standing(state: CardState) -> tuple[bool, int, bool, bool]:
        card = state.card
        in_use = (card.load or 0) > _IDLE_LOAD or 2 * (card.free or 0) < (card.total or 0)
        return card.key in avoid, len(state.holds), card.free is None, in_use

    ready = [
        state for state in states if state.card.key in sizes and state.admits(sizes[state.card.key], share)
    ]
    order = []
    while ready:
        first = min(map(standing, ready))
        equals = [state for state in ready if standing(state) == first]
        most = max(state.room or 0 for state in equals)
        best = min((s for s in equals if (s.room or 0) >= most - _TIE), key=lambda s: s.card.load or 0)
        order.append(best.card)
        ready.remove(best)
    return order


def how_many(cards: Sequence[Card], count: int | None, min_free: Size) -> int:
    """`count`, or for None every usable card. Raises if no amount of waiting could meet it."""
    usable = [card for card in cards if not card.fault]
    if not usable:
        listing = ", ".join(map(str, cards))
        raise UserError(f"No GPU is usable: {listing}. Have it seen to, or use the CPU with --gpus none.")
    count = count or len(usable)
    if count > len(usable):
        raise UserError(f"The job needs {count} GPUs, and {len(usable)} can be used here. Lower --gpus.")
    if sum(card.total is None or card.total >= min_free.bytes for card in usable) < count:
        listing = ", ".join(map(str, usable))
        raise UserError(f"--min-free {min_free} is more than the cards have: {listing}. Lower it.")
    return count


class Waiter(NamedTuple):
    pid: int
    ticket: int
    gpus: int
    share: bool
    sizes: Mapping[str, int]  # the cards that could serve it, and the free memory that it needs on each
    label: str = ""


def kept_cards(states: Sequence[CardState], waiters: Sequence[Waiter]) -> dict[str, Waiter]:
    """The cards that a newcomer must leave alone, and for whom.

    The earlier goes first. A later one may take a card only while the earlier would have to wait anyway.
    So nobody waits for longer than the jobs that came before, and one more.
    """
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
