"""Every card of the machine with its state, for `gpus`, `doctor` and a launcher that waits."""

from collections.abc import Sequence
from dataclasses import dataclass

from launcher.gpus.cards import Card
from launcher.gpus.choice import CardState, Hold, Need, Waiter, kept_cards, ranked, sizes_needed
from launcher.gpus.leases import LeaseTable
from launcher.gpus.processes import describe_holders, describe_process
from launcher.gpus.visible import VISIBLE, units_of
from launcher.units import format_size


@dataclass(frozen=True)
class CardRow:
    state: CardState
    allowed: bool
    chosen: bool
    waiters: Sequence[Waiter]


def survey(cards: Sequence[Card], allowed: Sequence[Card]) -> list[CardRow]:
    leases, units = LeaseTable(), units_of(cards)
    states, waiters = [leases.state(unit) for unit in units], leases.waiters(units)
    kept = kept_cards(states, waiters)
    ready = ranked([leases.state(card) for card in allowed], sizes_needed(allowed, Need()), share=False)
    best = next((card.key for card in ready if card.key not in kept), None)
    keys = {card.key for card in allowed}
    return [
        CardRow(state, key in keys, key == best, [each for each in waiters if key in each.sizes])
        for state in states
        for key in [state.card.key]
    ]


def describe_launcher(launcher: Hold | Waiter) -> str:
    process = describe_process(launcher.pid) if launcher.pid else ""
    return ", under ".join(filter(None, [launcher.label, process]))


def describe_users(state: CardState) -> list[str]:
    users = [f"taken by another safe-train: {describe_launcher(hold)}".rstrip(": ") for hold in state.holds]
    if owed := (state.card.free or 0) - (state.room or 0):
        users.append(f"{format_size(owed)} of the free memory is promised")
    if holders := describe_holders(state.card):
        users.append(f"in use by {', '.join(holders)}")
    return users


def describe_card(entry: CardRow) -> str:
    facts = describe_users(entry.state)
    facts += [f"awaited by {describe_launcher(waiter)}" for waiter in entry.waiters]
    facts += [f"hidden by {VISIBLE}"] * (not entry.allowed) + ["a run would take this one"] * entry.chosen
    return with_facts(entry.state.card, facts)


def with_facts(card: Card, facts: Sequence[str]) -> str:
    return f"{card}: {'; '.join(facts)}" if facts else str(card)
