"""What the machine's safe-trains tell each other: who is on a card, and who waits for it.

Free memory cannot show that, since a job that is still importing holds none. A lease settles who
was first on a card. Posts say the rest, and each is one of:

    hold,CARD,TICKET,BYTES    wait,CARD,TICKET,BYTES,COUNT,SHARE
    from,TICKET,PID,PID_SPACE,JOB_KEY    name,TICKET,LABEL
"""

import os
import re
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import quote, unquote

from launcher.gpus.cards import Card
from launcher.gpus.choice import CardState, Hold, Waiter
from launcher.gpus.processes import descends_from, is_suspended, own_ancestors
from launcher.system import Lease, Post
from launcher.system.proc import pid_space

_DEEPEST_NESTING = 4
_LONGEST_LABEL = 70
_CHOOSING_PATIENCE = 3
_NUMBER = "([0-9]{1,19})"
_ABOUT_A_CARD = re.compile(rf"(hold|wait),(\w{{8}}),{_NUMBER},{_NUMBER}(?:,{_NUMBER},([01]))?")
_FROM = re.compile(rf"from,{_NUMBER},{_NUMBER},{_NUMBER},(\w*)")
_NAME = re.compile(rf"name,{_NUMBER},(.*)")


class _Line(NamedTuple):
    verb: str
    card: str
    ticket: int
    size: int
    cards: int = 1
    share: int = 0


class LeaseTable:
    """The posts at one moment."""

    def __init__(self) -> None:
        texts = sorted(Post.all())

        def read(form: re.Pattern[str]) -> list[tuple[str, ...]]:
            return [found.groups() for found in map(form.fullmatch, texts) if found]

        self._labels = {int(ticket): unquote(label) for ticket, label in read(_NAME)}
        self._job_keys = {int(ticket): job_key for ticket, _, _, job_key in read(_FROM)}
        # The id of a process in another container means nothing here, or another process.
        self._pids = {int(t): int(pid) for t, pid, space, _ in read(_FROM) if int(space) == pid_space()}
        self._lines = [
            _Line(verb, card, *map(int, filter(None, rest))) for verb, card, *rest in read(_ABOUT_A_CARD)
        ]
        self._names: dict[str, tuple[str, int | None]] = {}

    def state(self, card: Card, but: int = -1) -> CardState:
        """`but` is the ticket of the launcher that asks."""
        name, holder = self._open_name(card)
        lines = self._about(name, "hold")
        holds = [
            Hold(pid, ticket, size, _taken(card, pid), self._labels.get(ticket, ""), job_key)
            for _, _, ticket, size, *_ in lines
            for pid, job_key in [(self._pids.get(ticket, 0), self._job_keys.get(ticket, ""))]
            if ticket != but
        ]
        # An older safe-train posts nothing.
        return CardState(card, tuple(holds) if lines or holder is None else (Hold(holder),))

    def waiters(self, cards: Sequence[Card], before: float = float("inf")) -> list[Waiter]:
        """Without those stopped by Ctrl-Z, which could not take their turn."""
        sizes: dict[_Line, dict[str, int]] = {}
        for card in cards:
            for line in self._about(self.name(card), "wait"):
                sizes.setdefault(line._replace(card="", size=0), {})[card.key] = line.size
        return [
            Waiter(pid, line.ticket, line.cards, bool(line.share), needs, self._labels.get(line.ticket, ""))
            for line, needs in sorted(sizes.items(), key=lambda entry: entry[0].ticket)
            for pid in [self._pids.get(line.ticket, 0)]
            if line.ticket < before and not (pid and is_suspended(pid))
        ]

    def name(self, card: Card) -> str:
        return self._open_name(card)[0]

    def _open_name(self, card: Card) -> tuple[str, int | None]:
        """A safe-train inside another shares its parent's card, and competes only with its own siblings."""
        if card.key not in self._names:
            name = card.key
            for _ in range(_DEEPEST_NESTING):
                holder = Lease.holder(name)
                pids = [holder, *(self._pids.get(line.ticket) for line in self._about(name, "hold"))]
                parent = next((pid for pid in pids if pid and pid in own_ancestors()), None)
                if not parent:
                    break
                name = f"{name}.{parent}"
            self._names[card.key] = name, holder
        return self._names[card.key]

    def _about(self, name: str, verb: str) -> list[_Line]:
        about = verb, short(name)
        return [line for line in self._lines if line[:2] == about]


class Claims:
    """One launcher's own leases and posts."""

    def __init__(self, job_key: str) -> None:
        # Windows's clock moves in steps of several milliseconds, so the time alone would not tell two apart.
        self.ticket = time.time_ns() // 1000 * 100 + os.getpid() % 97
        self._from = f"from,{self.ticket},{os.getpid()},{pid_space()},{job_key}"
        self._leases: dict[str, Lease] = {}
        self._posts: dict[str, Post] = {}

    @property
    def waiting(self) -> bool:
        return any(text.startswith("wait,") for text in self._posts)

    def hold(self, leases: LeaseTable, sizes: Mapping[Card, int], label: str) -> bool:
        """Holds just these cards, and leaves the line. Returns whether we were the first on all of them."""
        names = {leases.name(card): size for card, size in sizes.items()}
        for name in names.keys() - self._leases:
            if lease := Lease.take(name):
                self._leases[name] = lease
        self._post([f"hold,{short(name)},{self.ticket},{size}" for name, size in names.items()], label)
        self._release_leases(but=list(names))
        return len(self._leases) == len(names)

    def wait(
        self, leases: LeaseTable, sizes: Mapping[Card, int], count: int, share: bool, label: str
    ) -> None:
        """Stands in line for these cards, and holds none."""
        terms = f"{count},{share:d}"
        self._post(
            [f"wait,{short(leases.name(c))},{self.ticket},{n},{terms}" for c, n in sizes.items()], label
        )
        self._release_leases()

    def release(self) -> None:
        self._post([], "")
        self._release_leases()

    def _release_leases(self, but: Sequence[str] = ()) -> None:
        for name in self._leases.keys() - but:
            self._leases.pop(name).release()

    def _post(self, texts: list[str], label: str) -> None:
        name = f"name,{self.ticket},{quote(label, '', errors='replace')[:_LONGEST_LABEL]}"
        texts = [self._from, name, *texts] if texts else []
        for text in texts:
            if text not in self._posts:
                self._posts[text] = Post(text)
        for text in self._posts.keys() - texts:
            self._posts.pop(text).release()


@contextmanager
def choosing() -> Iterator[None]:
    """One launcher at a time, so that two do not count on the same memory. One that is stuck is ignored."""
    give_up = time.monotonic() + _CHOOSING_PATIENCE
    while not (lock := Lease.take("choosing")) and time.monotonic() < give_up:
        time.sleep(0.005)
    try:
        yield
    finally:
        if lock:
            lock.release()


def _taken(card: Card, launcher: int) -> int:
    return sum(
        each.bytes or 0 for each in card.holders or () if launcher and descends_from(each.pid, launcher)
    )


def short(name: str) -> str:
    return f"{zlib.crc32(name.encode(errors='replace')):08x}"
