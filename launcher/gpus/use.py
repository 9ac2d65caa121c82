"""Which cards a running job turns out to use, from what NVML and its own processes say. It is pure."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from launcher.gpus.cards import Card
from launcher.gpus.visible import ORDER, VISIBLE, allowed_cards, units_of
from launcher.inside.safe_train_inside.protocol import Cards


class Use(NamedTuple):
    """Each set holds the keys of cards."""

    opened: frozenset[str] = frozenset()
    picked: frozenset[str] = frozenset()  # by a process that has set CUDA_VISIBLE_DEVICES for itself
    as_given: bool = False  # a process that has kept the variable may yet open its cards


def use_of(
    cards: Sequence[Card], holders: Mapping[int, Collection[str]], events: Sequence[Cards], given: str | None
) -> Use:
    """`holders` has the cards that NVML shows each process on. `given` is the variable as we set it."""
    keys = {(unit.uuid or "")[4:].replace("-", "").lower(): unit.key for unit in units_of(cards)}
    opened = {key for each in holders.values() for key in each}
    picked: set[str] = set()
    as_given = False
    for event in events:
        opened |= {keys[uuid] for uuid in event.used if uuid in keys}
        named = _named(cards, event.visible, event.order)
        # CUDA reads the variable once, so what it shows counts for more than a later value.
        seen = {keys[uuid] for uuid in event.seen if uuid in keys} if event.seen else named
        if event.visible and event.visible != given:
            picked |= seen
        elif seen and seen.issuperset(holders.get(event.process, ())):
            as_given |= not event.used or seen <= _named(cards, given, event.order)
    return Use(frozenset(opened), frozenset(picked), as_given)


def _named(cards: Sequence[Card], visible: str | None, order: str | None) -> set[str]:
    env = {ORDER: order or "FASTEST_FIRST", **({} if visible is None else {VISIBLE: visible})}
    return {card.key for card in allowed_cards(cards, env).cards if card.uuid}


def has_strayed(use: Use, held: Collection[str], shown: Collection[str]) -> bool:
    """Whether the job has made its own choice of cards."""
    return bool(use.picked.difference(held) or use.opened.difference(held, shown))
