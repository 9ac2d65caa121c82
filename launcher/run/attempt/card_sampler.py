"""Follows the job's cards through one attempt."""

import time
from collections.abc import Callable, Sequence

from launcher.gpus.cards import Card
from launcher.gpus.processes import own_holders
from launcher.model.run import CardUse
from launcher.units import MIB

_MAX_SAMPLES = 240
_FIRST_INTERVAL = 2.0
_BUSY_LOAD = 5
_RELEASE_PATIENCE = 10
_RELEASE_SLACK = 128 * MIB


class CardSampler:
    def __init__(
        self, cards: Sequence[Card] = (), refresh: Callable[[Card], Card] = lambda card: card
    ) -> None:
        self._refresh = refresh
        self._start = time.monotonic()
        self._interval = self._due = _FIRST_INTERVAL
        self._before: list[Card] = []
        self._ours: set[int] = set()
        self.uses: list[CardUse] = []
        self.follow(cards)

    def follow(self, cards: Sequence[Card]) -> None:
        """Watches these from now on. A new one is given as it was before the job began."""
        kept = {card.key: (card, use) for card, use in zip(self._before, self.uses, strict=True)}
        pairs = [kept.get(card.key) or (card, _first_use(card)) for card in cards]
        self._before, self.uses[:] = [card for card, _ in pairs], [use for _, use in pairs]

    def _read(self) -> list[Card]:
        return [*map(self._refresh, self._before)]

    def sample(self) -> None:
        """Reads the cards if it is time to. Long attempts are read less often."""
        if self.uses and time.monotonic() - self._start >= self._due:
            self._note(self._read())
            self._due = time.monotonic() - self._start + self._interval

    def busy(self) -> bool:
        return any((card.load or 0) >= _BUSY_LOAD for card in self._read())

    def await_release(self, sleep: Callable[[float], object]) -> None:
        """The driver frees a dead process's memory a moment later. What stays is held by others."""
        give_up = time.monotonic() + _RELEASE_PATIENCE
        cards = self._read()
        while time.monotonic() < give_up and any(map(self._still_held, self._before, cards)):
            sleep(0.05)
            cards = self._read()
        for use, card in zip(self.uses, cards, strict=True):
            if card.free is not None and use.room is not None:
                use.room = min(use.room, card.free)

    def _still_held(self, before: Card, now: Card) -> bool:
        if before.free is None or now.free is None:
            return False
        known = {holder.pid for holder in before.holders or ()} | self._ours
        newcomers = sum(holder.bytes or 0 for holder in now.holders or () if holder.pid not in known)
        return now.free + newcomers < before.free - _RELEASE_SLACK

    def _note(self, cards: Sequence[Card]) -> None:
        seconds = round(time.monotonic() - self._start)
        for use, card in zip(self.uses, cards, strict=True):
            if card.total is None or card.free is None:
                continue
            ours = own_holders(card)
            self._ours |= {holder.pid for holder in ours}
            use.samples.append((seconds, (card.total - card.free) // MIB))
            if own := sum(holder.bytes or 0 for holder in ours):
                use.peak = max(use.peak or 0, own)
                use.room = min(use.room or card.total, card.free + own)
        if any(len(use.samples) > _MAX_SAMPLES for use in self.uses):
            self._interval *= 2
            for use in self.uses:
                pairs = (use.samples[index : index + 2] for index in range(0, len(use.samples), 2))
                use.samples = [max(pair, key=lambda sample: sample[1]) for pair in pairs]


def _first_use(card: Card) -> CardUse:
    samples = [] if card.total is None or card.free is None else [(0, (card.total - card.free) // MIB)]
    return CardUse(card.id, card.key, card.name, card.total, card.free, samples=samples, pages=card.pages)
