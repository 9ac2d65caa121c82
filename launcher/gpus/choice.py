"""Which cards are ready for a job, and which is best."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from launcher.errors import UserError
from launcher.gpus.cards import Card
from launcher.units import MIB, Size

DEFAULT_MIN_FREE = Size(share=0.2)
# Idle cards differ by a few MiB. That is a tie, which load settles.
_TIE = 64 * MIB


class Need(NamedTuple):
    min_free: Size = DEFAULT_MIN_FREE
    least_free: Mapping[str, int] = {}  # bytes, where more is known of a card
    avoid: frozenset[str] = frozenset()  # cards to take last


def needed_free(card: Card, need: Need) -> int:
    return max(need.min_free.on(card.total or 0), need.least_free.get(card.key, 0))


def is_ready(card: Card, need: Need) -> bool:
    if card.fault or (card.exclusive and card.holders):
        return False
    return card.free is None or card.free >= needed_free(card, need)


def ranked(cards: Sequence[Card], need: Need) -> list[Card]:
    """The cards that are ready, best first. One whose memory cannot be read goes after the others."""
    ready = [card for card in cards if is_ready(card, need)]
    order = []
    while ready:
        fresh = [card for card in ready if card.key not in need.avoid] or ready
        most = max(card.free or 0 for card in fresh)
        best = min((card for card in fresh if (card.free or 0) >= most - _TIE), key=lambda c: c.load or 0)
        order.append(best)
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
