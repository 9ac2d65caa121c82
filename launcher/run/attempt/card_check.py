"""Holds the lease and the record to the cards that the job is seen to use."""

import re
import time
from collections.abc import Collection, Mapping, Sequence

import psutil

from launcher.command.files import read_start
from launcher.gpus.cards import Card
from launcher.gpus.processes import own_holders
from launcher.gpus.use import Use, has_strayed, use_of
from launcher.gpus.visible import VISIBLE, allowed_cards, units_of
from launcher.inside.safe_train_inside.protocol import Cards, Died
from launcher.model.run import Attempt
from launcher.run.attempt.card_sampler import CardSampler
from launcher.run.setup import Setup
from launcher.system.console import Console
from launcher.units import MIB

_BRISK, _SLOW, _BRISK_FOR = 2, 15, 600
# A job has opened all the cards that it will, this long after its second step, or else after its first card.
_SETTLED_AFTER_STEPS, _SETTLED_AFTER_OPENING = 5, 600
# Within this time, a training that was put in the background has begun to import its framework.
_LEFTOVER_PATIENCE = 5
_SMALLEST_CONTEXT = 64 * MIB
_TENSORFLOWS = re.compile(r"cuInit|dlopen some GPU|registering GPU devices|visible gpu device")
_OTHER_FRAMEWORK = re.compile(rb"^\s*(import|from) (torch|jax)\b", re.MULTILINE)
_UNSEEN_PATIENCE = 600


class CardCheck:
    def __init__(
        self, setup: Setup, attempt: Attempt, env: Mapping[str, str], watch: CardSampler, console: Console
    ) -> None:
        self._setup, self._attempt, self._watch, self._console = setup, attempt, watch, console
        self._reservation = reservation = setup.reservation
        self._given = env.get(VISIBLE)
        self._cards = reservation.nvml.cards() if reservation.nvml else []
        self._before = {unit.key: unit for unit in units_of(self._cards)}
        self._shown = {card.key for card in allowed_cards(self._cards, env).cards}
        self._held = {card.key: card for card in reservation.cards}
        self._holders: dict[int, set[str]] = {}  # the cards that NVML has shown each of our processes on
        self._opened: set[str] = set()  # at the last reading
        self._in_use: set[str] = set()  # those, and ours that are used by nobody who can be seen
        self._stirred = False  # one of our cards has been in such use
        self._start = self._read_at = self._needed_at = time.monotonic()
        self._settled_at = float("inf")
        self._news = self._over = False
        self._other_framework: bool | None = None

    def look(self, news: bool) -> None:
        """`news` says that the job has sent events."""
        now = time.monotonic()
        self._news |= news
        slow = now - self._start > _BRISK_FOR and not self._news
        if self._cards and now - self._read_at >= (_SLOW if slow else _BRISK):
            self._read()
        elif not news:
            return
        if not self._over:
            # A process with no framework may well have no use for the cards that it names.
            self._correct([event for event in self._attempt.events(Cards) if event.frameworks or event.seen])

    def finish(self) -> None:
        """Once the command has exited."""
        events = self._attempt.events(Cards)
        telling = [event for event in events if event.frameworks or event.seen]
        if not self._over:
            self._correct(telling if telling or self._holders else events, ended=True)

    def _read(self) -> None:
        self._read_at, self._news, self._opened, self._in_use = time.monotonic(), False, set(), set()
        for card in units_of(self._reservation.nvml.cards() if self._reservation.nvml else []):
            ours = own_holders(card)
            for holder in ours:
                self._holders.setdefault(holder.pid, set()).add(card.key)
                self._opened.add(card.key)
            if ours or (card.key in self._held and _has_hidden_user(self._before.get(card.key, card), card)):
                self._in_use.add(card.key)
        self._stirred |= bool(self._in_use)

    def _correct(self, events: Sequence[Cards], ended: bool = False) -> None:
        if not self._cards:
            return
        if self._reservation.request.allotted:  # a scheduler numbers the cards anew for each step and machine
            events = [event for event in events if event.seen]
        use, held = use_of(self._cards, self._holders, events, self._given), set(self._held)
        strayed = has_strayed(use, held, self._shown) and (ended or not use.as_given)
        if strayed:
            wanted = use.opened | use.picked
        elif self._has_settled(use):
            wanted = use.opened | (held & self._in_use)
        else:
            wanted = use.opened | use.picked | held
        if wanted != held:
            self._hold(wanted, strayed)

    def _has_settled(self, use: Use) -> bool:
        """Only cards that were taken on a guess are given back."""
        request, now = self._reservation.request, time.monotonic()
        named = request.named and not request.named.physical
        guessed = self._setup.plan.gpus_guessed and not (request.strict or request.named or request.allotted)
        if use.opened and (named or guessed):
            patience = _SETTLED_AFTER_STEPS if self._attempt.steps > 1 else _SETTLED_AFTER_OPENING
            self._settled_at = min(self._settled_at, now + patience)
        return now >= self._settled_at

    def _hold(self, keys: Collection[str], strayed: bool) -> None:
        # As they were before the job began, so that its own memory is not taken for another's.
        known = {**self._before, **self._held}
        cards = [card for key, card in known.items() if key in keys]
        new = [card for card in cards if card.key not in self._held]
        spare = [card for key, card in self._held.items() if key not in keys]
        self._held = {card.key: card for card in cards}
        self._watch.follow(cards)
        self._attempt.gpus = [card.id for card in cards]
        others = self._reservation.correct(cards, "the job sets its own cards as it runs" * strayed)
        if strayed:
            instead = f", and not GPU {_listed(spare)}" * bool(spare)
            self._console.warn(
                f"The job has picked GPU {_listed(cards)} by itself{instead}. "
                f"To let safe-train choose, make it leave {VISIBLE} as it is.",
                "picked",
            )
        elif new:
            self._console.say(f"The job also uses GPU {_listed(new)}.")
        if spare and not strayed:
            self._console.say(f"The job does not use GPU {_listed(spare)}, which others may now take.")
        for line in others:
            self._console.warn(f"The job did not wait for its turn on {line}")

    def left_behind(self, pids: Collection[int], alarm: bool) -> None:
        """After exit 0: gives up the cards once these processes have shown no need of them.

        `alarm` says that the output holds a failure. The attempt may then be made again.
        """
        if self._attempt.events(Died) or (alarm and not self._attempt.recoveries):
            return
        reservation, now = self._reservation, time.monotonic()
        if self._cards and self._read_at < now - 1:
            self._read()
        may_train = any(event.frameworks and event.process in pids for event in self._attempt.events(Cards))
        if not self._over:
            self.finish()
            self._over, self._needed_at = True, now
        if self._in_use or may_train:
            self._needed_at = now
        grace = self._setup.ladder.limits.stop_grace
        patience = min(grace, _LEFTOVER_PATIENCE) if self._attempt.watched else grace
        if not reservation.done and now - self._needed_at >= patience:
            reservation.release()
            reservation.done = True
            reservation.on_change()
        elif not self._opened <= (held := {card.key for card in reservation.cards}):
            reservation.correct([card for key, card in self._before.items() if key in held | self._opened])

    def is_on_cpu(self, notice: str, ended: bool = False) -> bool:
        """Whether a framework's notice that it will not use the GPU is true of the job."""
        events = self._attempt.events(Cards)
        if not self._held or self._stirred or any(event.used for event in events):
            return False
        if ended or self._attempt.steps or not _TENSORFLOWS.search(notice):
            return True
        # A PyTorch job may import TensorFlow for its logs, long before it opens its card.
        sources = self._setup.plan.sources
        if self._other_framework is None:
            self._other_framework = any(_OTHER_FRAMEWORK.search(read_start(path)) for path in sources)
        if self._other_framework or any("torch" in event.frameworks for event in events):
            return False
        return bool(self._attempt.watched or sources) or time.monotonic() - self._start > _UNSEEN_PATIENCE


def _has_hidden_user(before: Card, now: Card) -> bool:
    """In a container NVML shows the host's process ids, or none. Then only the card's memory tells."""
    if before.free is None or now.free is None:
        return False
    earlier = {holder.pid for holder in before.holders or ()}
    known = [each for each in now.holders or () if each.pid in earlier or psutil.pid_exists(each.pid)]
    growth = sum(each.bytes or 0 for each in known) - sum(each.bytes or 0 for each in before.holders or ())
    return before.free - now.free - growth >= _SMALLEST_CONTEXT


def _listed(cards: Sequence[Card]) -> str:
    return ", ".join(card.id for card in cards)
