"""One safe-train to a card. Free memory cannot show that: a job that is still importing holds none."""

import os

from launcher.gpus.cards import Card
from launcher.gpus.processes import descends_from
from launcher.system import Lease

_DEEPEST_NESTING = 4


def take_lease(card: Card) -> Lease | None:
    """None if another safe-train holds the card."""
    for _ in range(_DEEPEST_NESTING):
        name, holder = _open_name(card)
        if holder is not None:
            return None
        lease = Lease.take(name)
        if lease:
            return lease
    return None


def lease_holder(card: Card) -> int | None:
    """The process id of the safe-train that keeps us off the card: 0 if it cannot be seen."""
    return _open_name(card)[1]


def _open_name(card: Card) -> tuple[str, int | None]:
    """A safe-train inside another shares its parent's card, and competes only with its own siblings."""
    name = card.key
    holder = Lease.holder(name)
    for _ in range(_DEEPEST_NESTING):
        if not holder or not descends_from(os.getpid(), holder):
            break
        name = f"{name}.{holder}"
        holder = Lease.holder(name)
    return name, holder
