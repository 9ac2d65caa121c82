"""Whether other programs are to blame for a card's lack of memory."""

from collections.abc import Sequence

from launcher.model.failure import Figures
from launcher.model.run import CardUse

_CROWDED = 0.5  # of the card, held by others
_ALONE = 0.1  # up to here it is the desktop and the driver
_GAIN = 0.1


def others_share(cards: Sequence[CardUse]) -> float | None:
    return max(
        (1 - card.room / card.total for card in cards if card.total and card.room is not None), default=None
    )


def is_crowded(cards: Sequence[CardUse], figures: Figures) -> bool | None:
    """None where the readings prove neither."""
    share = others_share(cards)
    if share is None:
        return None
    if share <= _ALONE:
        return False
    # Waiting is no use to a job that would not fit on the empty card.
    needed = (figures.in_use or 0) + (figures.requested or 0)
    return True if share >= _CROWDED and all(needed < (card.total or 0) for card in cards) else None


def room_to_regain(cards: Sequence[CardUse]) -> dict[str, int]:
    """The free memory that each crowded card must have before the same settings are worth another try."""
    return {
        card.uuid: int(card.room + _GAIN * card.total)
        for card in cards
        if card.total and card.room is not None and card.room <= (1 - _CROWDED) * card.total
    }
