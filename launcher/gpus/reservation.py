"""Takes cards for a run, waiting for them if need be, and holds them across its attempts."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from launcher.errors import UserError
from launcher.gpus.cards import Card
from launcher.gpus.choice import Need, how_many, needed_free, ranked
from launcher.gpus.leases import lease_holder, take_lease
from launcher.gpus.listing import describe_users
from launcher.gpus.nvml import NoDriver, Nvml
from launcher.gpus.request import Request
from launcher.gpus.visible import VISIBLE, allowed_cards
from launcher.system import Lease
from launcher.units import format_duration, format_size

_REMINDER_EVERY = 1800


class Terms(NamedTuple):
    wait: float  # seconds, over the whole run
    share: bool
    require_gpu: bool


class Reservation:
    def __init__(self, request: Request, terms: Terms, env: Mapping[str, str]) -> None:
        self.request = request
        self.cards: list[Card] = []
        self.leases: list[Lease] = []
        self.nvml: Nvml | None = None
        self.mistake: str | None = None
        self.no_gpu: str | None = None  # why the job gets none
        self.wait_left = terms.wait
        self._terms = terms
        self._env = env
        self._survey()
        if self.no_gpu and terms.require_gpu:
            raise UserError(f"{self.mistake or self.no_gpu} Nothing was started, because of --require-gpu.")
        if self.no_gpu and request.strict and (request.count or 0) > 1:
            raise UserError(f"{self.mistake or self.no_gpu} Nothing was started: --gpus asks for several.")

    def _survey(self) -> None:
        if self.request.count == 0:
            self.no_gpu = "--gpus none hides every GPU."
            return
        try:
            self.nvml = Nvml()
        except NoDriver as error:
            self.no_gpu = str(error)
            return
        cards = self.nvml.cards()
        allowed = allowed_cards(cards, self._env)
        self.mistake = allowed.mistake
        if not allowed.cards:
            self.no_gpu = f"{VISIBLE} hides every GPU." if cards else "The NVIDIA driver sees no GPU."

    def allowed(self) -> list[Card]:
        return list(allowed_cards(self.nvml.cards(), self._env).cards) if self.nvml else []

    def readings(self) -> list[Card]:
        """The held cards as they are now."""
        return [self.nvml.refresh(card) for card in self.cards] if self.nvml else []

    def visible(self, cards: Sequence[Card]) -> str | None:
        """The job's CUDA_VISIBLE_DEVICES, or None to leave it as it is."""
        if self.request.count == 0:
            return "-1"
        return ",".join(card.id for card in cards) if cards and not self.request.allotted else None

    def preview(self, need: Need) -> tuple[list[Card], list[str]]:
        """The cards that would be taken now or, if too few are ready, what stands in the way."""
        allowed = self.allowed()
        if self.no_gpu or self.request.allotted:
            return allowed, []
        count = self._count(allowed, need)
        open_cards = [card for card in ranked(allowed, need) if self._terms.share or not _leased(card)]
        if len(open_cards) < count:
            return [], [_obstacle(card, need) for card in allowed]
        return _in_order(open_cards[:count], allowed), []

    def acquire(self, need: Need, say: Callable[[str], None], sleep: Callable[[float], None]) -> None:
        """`sleep` may raise to give up."""
        self.release()
        if self.no_gpu or self.request.allotted:
            self.cards = self.allowed()
            return
        remind_at = 0.0
        while not self._try(need):
            if self.wait_left <= 0:
                waited = format_duration(self._terms.wait)
                raise UserError(self._waiting_text(f"No GPU came free within {waited} (--wait).", need))
            now = time.monotonic()
            if now >= remind_at:
                limit = format_duration(self.wait_left)
                say(self._waiting_text(f"Waiting up to {limit} for a GPU.", need))
                remind_at = now + _REMINDER_EVERY
            # The spread keeps launchers that need several cards from blocking each other in step.
            sleep(min(self.wait_left, 0.5 + os.urandom(1)[0] / 512))
            self.wait_left -= time.monotonic() - now

    def release(self) -> None:
        for lease in self.leases:
            lease.release()
        self.leases, self.cards = [], []

    def _count(self, allowed: Sequence[Card], need: Need) -> int:
        count = self.request.count
        # A script may well run more ranks than there are cards, as it would without us.
        if count and not self.request.strict and count > sum(not card.fault for card in allowed):
            count = None
        return how_many(allowed, count, need.min_free)

    def _try(self, need: Need) -> bool:
        allowed = self.allowed()
        count = self._count(allowed, need)
        chosen = []
        for card in ranked(allowed, need):
            lease = take_lease(card)
            if lease:
                self.leases.append(lease)
            if lease or self._terms.share:
                chosen.append(card)
            if len(chosen) == count:
                self.cards = _in_order(chosen, allowed)
                return True
        self.release()
        return False

    def _waiting_text(self, headline: str, need: Need) -> str:
        allowed = self.allowed()
        way = "--share" if ranked(allowed, need) else "--share --min-free 0"
        lines = [_obstacle(card, need) for card in allowed]
        return "\n".join([headline, *lines, f"To start now, use {way}, or --gpus none for the CPU."])


def _leased(card: Card) -> bool:
    return lease_holder(card) is not None


def _in_order(chosen: Sequence[Card], allowed: Sequence[Card]) -> list[Card]:
    return [card for card in allowed if card in chosen]


def _obstacle(card: Card, need: Need) -> str:
    reasons = []
    if card.free is not None and card.free < needed_free(card, need):
        reasons.append(f"needs {format_size(needed_free(card, need))} free")
    reasons += describe_users(card, lease_holder(card))
    return f"{card}: {'; '.join(reasons)}" if reasons else str(card)
