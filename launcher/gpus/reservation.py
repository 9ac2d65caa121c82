"""Takes cards for a run, waiting for them if need be, and holds them across its attempts."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from launcher.errors import UserError
from launcher.gpus.cards import Card
from launcher.gpus.choice import (
    Need,
    Waiter,
    how_many,
    is_larger,
    kept_cards,
    needed_free,
    ranked,
    sizes_needed,
)
from launcher.gpus.leases import Claims, LeaseTable, choosing, short
from launcher.gpus.listing import describe_launcher, describe_users, with_facts
from launcher.gpus.nvml import NoDriver, Nvml
from launcher.gpus.request import Request
from launcher.gpus.visible import VISIBLE, Allowed, allowed_cards, named_cards, units_of
from launcher.model.job import NamedGpus
from launcher.system import Post
from launcher.units import format_duration, format_size

_POLL, _DRIVER_POLL = 0.5, 1.9
_REMINDER_EVERY = 1800
_NEVER = 10**19  # later than any ticket


class Terms(NamedTuple):
    wait: float  # seconds, over the whole run
    share: bool
    require_gpu: bool


class NoCardInTime(UserError):
    pass


class _Look(NamedTuple):
    """The machine at one moment, as it bears on one job."""

    leases: LeaseTable
    allowed: Sequence[Card]
    need: Need
    gpus: int
    sizes: Mapping[str, int]
    kept: Mapping[str, Waiter]  # for launchers that came earlier
    chosen: list[Card]  # empty if too few are ready


class Reservation:
    def __init__(self, request: Request, terms: Terms, env: Mapping[str, str], label: str = "") -> None:
        self.request = request
        self.label = label  # what other users are told of the job
        self.cards: list[Card] = []
        self.job_key = ""  # the same for jobs that need the same card
        self.given: list[Card] = []  # what each attempt is shown, even if some have been given back
        self.nvml: Nvml | None = None
        self.mistake: str | None = None
        self.no_gpu: str | None = None  # why the job gets none
        self.wait_left = terms.wait
        self.larger_than = 0  # the size of a card that the job does not fit
        self.patient = False  # it waits for a larger card sooner than take a rung that is not exact
        self.done = False  # the job has finished, and what it left behind needs no card
        self.on_change: Callable[[], None] = lambda: None
        self.excused: Callable[[], bool] = lambda: False  # whether this wait is free of --wait
        self._terms = terms
        self._env = env
        self._need: Need | None = None  # that which the held cards were taken for
        self._refused: tuple[Need, set[str]] | None = None
        self._refused_at = 0.0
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
        allowed, named = self._allowed(cards), self.request.named
        self.mistake = allowed.mistake or self.request.mistake
        if not allowed.cards:
            hider = f"{named.where}, which" if named and named.physical else VISIBLE
            self.no_gpu = f"{hider} hides every GPU." if cards else "The NVIDIA driver sees no GPU."

    @cached_property
    def _claims(self) -> Claims:
        """Our place in line dates from the first try."""
        return Claims(short(self.job_key))

    def _allowed(self, cards: Sequence[Card]) -> Allowed:
        named = self.request.named
        return named_cards(cards, self._env, named) if named else allowed_cards(cards, self._env)

    def allowed(self) -> list[Card]:
        return list(self._allowed(self.nvml.cards()).cards) if self.nvml else []

    def readings(self) -> list[Card]:
        """The held cards as they are now."""
        return [*map(self.refresh, self.cards)]

    def refresh(self, card: Card) -> Card:
        return self.nvml.refresh(card) if self.nvml else card

    def visible(self, cards: Sequence[Card]) -> str | None:
        """The job's CUDA_VISIBLE_DEVICES for these cards, or None to leave it as it is."""
        named = self.request.named
        if self.request.count == 0:
            return "-1"
        # Hiding a card would renumber those that the job names, and an inherited list is never widened.
        by_number = self.request.by_number or (named and (not named.physical or VISIBLE in self._env))
        if not cards or self.request.allotted or by_number:
            return None
        return ",".join(card.id for card in cards)

    def count(self, need: Need) -> int:
        return 0 if self.no_gpu else self._count(self.allowed(), need)

    def has_larger(self, size: int) -> bool:
        """Whether the job could move to larger cards, once they are free."""
        if self.no_gpu or self.request.allotted or not size:
            return False
        allowed = self.allowed()
        return len(sizes_needed(allowed, Need(larger_than=size))) >= self._count(allowed, Need())

    def preview(self, need: Need) -> tuple[list[Card], list[str]]:
        """The cards that would be taken now or, if too few are ready, what stands in the way."""
        if self.no_gpu or self.request.allotted:
            return self.allowed(), []
        look = self._look(need)
        return look.chosen, [] if look.chosen else self._obstacles(look)

    def try_acquire(self, need: Need) -> bool:
        """Takes the cards if it is our turn. If not, it gives up any that we hold, and stands in line."""
        if self.no_gpu or self.request.allotted:
            self._settle(self.allowed(), need)
        elif not (self.cards and self._need == self._whole(need)):
            self._settle(self._take(need), need)
        return bool(self.cards or self.no_gpu or self.request.allotted)

    def _settle(self, cards: list[Card], need: Need) -> None:
        self.cards, self.given, self._need = cards, cards, self._whole(need)

    def try_larger(self, need: Need) -> bool:
        """Moves to other cards that meet `need.larger_than`, if they are free now. If not, it keeps ours."""
        if not self.has_larger(need.larger_than):
            return False
        with choosing():
            look = self._look(need)
            if {card.key for card in look.chosen} <= {card.key for card in self.cards}:
                return False
            self._claims.hold(look.leases, {card: look.sizes[card.key] for card in look.chosen}, self.label)
        self.larger_than = max(self.larger_than, need.larger_than)
        self._settle(look.chosen, need)
        self.on_change()
        return True

    def sibling_has_larger(self, size: int) -> bool:
        leases, larger = LeaseTable(), [card for card in self.allowed() if is_larger(card, size)]
        holds = [hold for card in larger for hold in leases.state(card, self._claims.ticket).holds]
        return bool(self.job_key) and any(hold.job_key == short(self.job_key) for hold in holds)

    def acquire(self, need: Need, say: Callable[[str], None], sleep: Callable[[float], None]) -> None:
        """`sleep` may raise to give up. Raises NoCardInTime."""
        remind_at = 0.0
        while not self.try_acquire(need):
            if self.excused():
                sleep(_POLL)
                continue
            if self.wait_left <= 0:
                waited = format_duration(self._terms.wait)
                raise NoCardInTime(self._waiting_text(f"No GPU came free within {waited} (--wait).", need))
            now = time.monotonic()
            if now >= remind_at:
                limit = format_duration(self.wait_left)
                say(self._waiting_text(f"Waiting up to {limit} for a GPU.", need))
                remind_at = now + _REMINDER_EVERY
            sleep(min(self.wait_left, _POLL))
            self.wait_left -= time.monotonic() - now
        self.on_change()

    def correct(self, cards: Sequence[Card], named: str = "") -> list[str]:
        """Holds the cards that the job turns out to use, free or not. Returns who else is on the new ones.

        `named` says how the job chose them by itself, as it will at each attempt.
        """
        if named:
            pin = NamedGpus(",".join(card.id for card in cards), True, named)
            self.request, self.given = replace(self.request, named=pin, reason=named), list(cards)
        before, need = {card.key for card in self.cards}, self._need or Need()
        with choosing():
            leases = LeaseTable()
            states = [leases.state(card, self._claims.ticket) for card in cards]
            # Even a card that is too full for the job is promised no more than it has.
            sizes = {state.card: min(needed_free(state.card, need), state.unpromised) for state in states}
            if not self.request.allotted:
                self._claims.hold(leases, sizes, self.label)
        self.cards, self.no_gpu = list(cards), None
        self.on_change()
        return [
            with_facts(state.card, describe_users(state))
            for state in states
            if state.holds and state.card.key not in before
        ]

    def release(self) -> None:
        if "_claims" in vars(self):
            self._claims.release()
        self.cards = []

    def _whole(self, need: Need) -> Need:
        return need._replace(larger_than=max(need.larger_than, self.larger_than))

    def _count(self, allowed: Sequence[Card], need: Need) -> int:
        count = None if self.request.named else self.request.count
        # A script may well run more ranks than there are cards, as it would without us.
        if count and not self.request.strict and count > sum(not card.fault for card in allowed):
            count = None
        return how_many(allowed, count, need.min_free)

    def _look(self, need: Need) -> _Look:
        leases, cards = LeaseTable(), self.nvml.cards() if self.nvml else []
        allowed, need = self._allowed(cards).cards, self._whole(need)
        count = self._count(allowed, need)
        if sum(is_larger(card, need.larger_than) and not card.fault for card in allowed) < count:
            need = need._replace(larger_than=0)
        ticket = self._claims.ticket if "_claims" in vars(self) else _NEVER
        every = [*allowed, *(unit for unit in units_of(cards) if all(unit.key != a.key for a in allowed))]
        states, sizes = [leases.state(card, ticket) for card in every], sizes_needed(allowed, need)
        kept = kept_cards(states, leases.waiters(every, before=ticket))
        ready = [
            card for card in ranked(states, sizes, self._terms.share, need.avoid) if card.key not in kept
        ]
        chosen = [card for card in allowed if card in ready[:count]] if len(ready) >= count else []
        return _Look(leases, allowed, need, count, sizes, kept, chosen)

    def _take(self, need: Need) -> list[Card]:
        claims, share = self._claims, self._terms.share
        # Asking the driver costs ten times as much as reading the posts, which show most changes.
        state, now = (self._whole(need), Post.all()), time.monotonic()
        if claims.waiting and state == self._refused and now < self._refused_at + _DRIVER_POLL:
            return []
        self._refused, self._refused_at = state, now
        look = self._look(need) if claims.waiting else None
        if look is None or look.chosen:
            with choosing():
                look = self._look(need)
                sizes = {card: look.sizes[card.key] for card in look.chosen}
                if look.chosen and (claims.hold(look.leases, sizes, self.label) or share):
                    return look.chosen
        sizes = {card: look.sizes[card.key] for card in look.allowed if card.key in look.sizes}
        claims.wait(look.leases, sizes, look.gpus, share, self.label)
        return []

    def _waiting_text(self, headline: str, need: Need) -> str:
        look = self._look(need)
        states = [look.leases.state(card, self._claims.ticket) for card in look.allowed]
        way = "--share" if len(ranked(states, look.sizes, True)) >= look.gpus else "--share --min-free 0"
        if look.need.larger_than or look.kept.keys() & look.sizes:
            return "\n".join([headline, *self._obstacles(look)])
        hint = f"To start now, use {way}" + ("." if self.request.named else ", or --gpus none for the CPU.")
        return "\n".join([headline, *self._obstacles(look), hint])

    def _obstacles(self, look: _Look) -> list[str]:
        lines = []
        for card in look.allowed:
            state, size = look.leases.state(card), needed_free(card, look.need)
            facts = []
            if not is_larger(card, look.need.larger_than):
                facts.append("too small for this job")
            elif state.room is not None and state.room < size:
                facts.append(f"needs {format_size(size)} free")
            if card.key in look.kept:
                facts.append(f"kept for {describe_launcher(look.kept[card.key])}, which asked earlier")
            lines.append(with_facts(card, facts + describe_users(state)))
        return lines
