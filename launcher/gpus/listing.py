"""Every card of the machine with its state, for `gpus` and `doctor`."""

from collections.abc import Sequence
from dataclasses import dataclass

from launcher.gpus.cards import Card
from launcher.gpus.choice import Need, ranked
from launcher.gpus.leases import lease_holder
from launcher.gpus.processes import describe_holders, describe_process
from launcher.gpus.visible import VISIBLE


@dataclass(frozen=True)
class Entry:
    card: Card
    allowed: bool
    leased_by: int | None  # another safe-train's process id, 0 if it cannot be seen
    chosen: bool


def survey(cards: Sequence[Card], allowed: Sequence[Card]) -> list[Entry]:
    best = next((card.key for card in ranked(allowed, Need()) if lease_holder(card) is None), None)
    keys = {card.key for card in allowed}
    units = [unit for card in cards for unit in card.instances or (card,)]
    return [Entry(unit, unit.key in keys, lease_holder(unit), unit.key == best) for unit in units]


def describe_users(card: Card, leased_by: int | None) -> list[str]:
    users = []
    if leased_by is not None:
        users.append(
            "taken by another safe-train" + (f": {describe_process(leased_by)}" if leased_by else "")
        )
    if holders := describe_holders(card):
        users.append(f"in use by {', '.join(holders)}")
    return users


def describe_card(entry: Entry) -> str:
    facts = describe_users(entry.card, entry.leased_by)
    facts += [f"hidden by {VISIBLE}"] * (not entry.allowed) + ["a run would take this one"] * entry.chosen
    return f"{entry.card}: {'; '.join(facts)}" if facts else str(entry.card)
