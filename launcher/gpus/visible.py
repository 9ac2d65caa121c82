"""Which cards the inherited environment allows, read as CUDA reads it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from launcher.gpus.cards import Card
from launcher.model.job import NamedGpus
from launcher.model.settings import GROWTH as GROWTH

VISIBLE = "CUDA_VISIBLE_DEVICES"
ORDER = "CUDA_DEVICE_ORDER"
_HIDDEN_ON_PURPOSE = ("", "-1", "NoDevFiles")  # the last is Slurm's


class Allowed(NamedTuple):
    cards: tuple[Card, ...]
    mistake: str | None = None


def units_of(cards: Sequence[Card]) -> list[Card]:
    """What a job can be given: whole cards, and the instances of those that are partitioned."""
    return [unit for card in cards for unit in card.instances or (card,)]


def named_cards(cards: Sequence[Card], env: Mapping[str, str], named: NamedGpus) -> Allowed:
    if named.physical:
        return allowed_cards(cards, {**env, VISIBLE: named.ids})
    allowed = allowed_cards(cards, env)
    own = tuple(card for index, card in enumerate(allowed.cards) if str(index) in named.ids.split(","))
    return allowed._replace(cards=own or allowed.cards)


def allowed_cards(cards: Sequence[Card], env: Mapping[str, str]) -> Allowed:
    """Each allowed card carries the spelling that the job must be given."""
    # In another order an index may mean one card to NVML and another to CUDA.
    indices_agree = env.get(ORDER, "PCI_BUS_ID") == "PCI_BUS_ID" or len({card.name for card in cards}) < 2
    inherited = env.get(VISIBLE)
    if inherited is None:
        return Allowed(tuple(u if indices_agree else replace(u, id=u.key) for u in units_of(cards)))
    found: list[Card] = []
    for entry in (entry.strip() for entry in inherited.split(",")):
        card = _find(entry, cards, indices_agree)
        if card is None:
            if entry in _HIDDEN_ON_PURPOSE:
                break
            hidden = "every later GPU" if found else "every GPU, and the job would train on the CPU"
            return Allowed(
                tuple(found),
                f"{VISIBLE}={inherited} hides {hidden}: `{entry}` names no card of this machine. "
                "Unset it, or list indices from `safe-train gpus`.",
            )
        if any(card.key == other.key for other in found):
            return Allowed(tuple(found), f"{VISIBLE}={inherited} names a card twice. Remove the repeat.")
        found.append(replace(card, id=entry))
    return Allowed(tuple(found))


def _find(entry: str, cards: Sequence[Card], indices_agree: bool) -> Card | None:
    if entry.isdecimal():
        if len(entry) > 4 or int(entry) >= len(cards):
            return None
        card = cards[int(entry)]
        # CUDA gives a job the first instance of a partitioned card.
        return (card.instances or (card,))[0] if indices_agree else Card(entry)
    if not entry.startswith(("GPU-", "MIG-")):
        return None
    units = [unit for card in cards for unit in (card, *card.instances)]
    matches = [unit for unit in units if (unit.uuid or "").lower().startswith(entry.lower())]
    if len(matches) == 1:
        return matches[0]
    # NVML shows neither the older MIG spelling nor, without privileges, the instances.
    if entry.startswith("MIG-"):
        return Card(entry)
    unreadable = next((card for card in cards if card.uuid is None), None)
    return unreadable and Card(entry, fault=unreadable.fault)


def growth_mistake(env: Mapping[str, str]) -> str | None:
    value = env.get(GROWTH, "true")
    if value in ("true", "false"):
        return None
    return (
        f"TensorFlow ignores {GROWTH}={value}: it knows only `true` and `false`. Unset it, or write `true`."
    )
