"""Whether a job may start now, as its worker sees it."""

from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, auto

import psutil

from launcher.batch.queue import turns
from launcher.batch.queue.control import is_paused, live_runners
from launcher.batch.queue.entry import CPU_DEMAND, Entry
from launcher.batch.queue.standby import Call
from launcher.batch.queue.view import View
from launcher.errors import UserError
from launcher.gpus.choice import Need, needed_free
from launcher.gpus.leases import LeaseTable
from launcher.gpus.reservation import Reservation
from launcher.run.remembering import EarlierRuns
from launcher.run.setup import Setup


class Answer(Enum):
    START = auto()  # it has its cards, or waits for other programs' at the cost of its --wait
    WAIT = auto()  # and the jobs behind it may try
    HOLD = auto()  # and so must they
    LEAVE = auto()  # it is no longer this worker's turn


class Admission:
    def __init__(self, entry: Entry, call: Call, setup: Setup, view: View) -> None:
        self._entry, self._call, self._view = entry, call, view
        self._reservation = reservation = setup.reservation
        self._need = EarlierRuns(setup, lambda *_: None).need()
        self.wanted = reservation.count(self._need)
        self.slots = _leaseless_slots(setup, self._need)
        if call.max_gpus and self.wanted > call.max_gpus:
            raise UserError(
                f"It needs {self.wanted} GPUs, and the queue runs with --max-gpus {call.max_gpus}. "
                "Raise that, or retry the job with a lower --gpus."
            )
        self._read_line()

    def ask(self) -> Answer:
        if self._view.look():
            self._read_line()
        ahead, said = self._ahead, dict(self._call.ahead)
        if ahead is None or is_paused() or any(entry.id not in said for entry in ahead):
            return Answer.LEAVE
        others = [entry for entry in self._view.active if entry.has_place]
        # Room is left for those ahead, so two workers cannot count on the same part of the cap.
        counted = sum(e.wanted for e in others) + sum(said[e.id] for e in ahead if e.state == "queued")
        if self._call.max_gpus and self.wanted and counted + self.wanted > self._call.max_gpus:
            self._reservation.release()
            return Answer.WAIT
        if self.slots and not self._has_slot(others, ahead):
            return Answer.WAIT if self._entry.demand == CPU_DEMAND else Answer.HOLD
        if self._reservation.try_acquire(self._need):
            return Answer.START
        # One job at a time spends its --wait.
        if ahead or any(e.lacks_cards for e in others) or held_by_queue(self._reservation, others):
            return Answer.WAIT
        return Answer.START

    def _has_slot(self, others: Sequence[Entry], ahead: Sequence[Entry]) -> bool:
        """No lease orders such jobs, so only one worker may try: the first, or the one for --gpus none."""
        if ahead and self._entry.demand != CPU_DEMAND:
            return False
        return sum(e.leaseless and bool(e.wanted) == bool(self.wanted) for e in others) < self.slots

    def _read_line(self) -> None:
        entry, entries = self._entry, self._view.entries
        line = turns.line(entries)
        self._ahead = line[: line.index(entry)] if entry in line else None
        siblings = [e for e in entries.values() if entry.sweep and e.sweep == entry.sweep and not e.edited]
        self._reservation.larger_than = max(each.larger_than for each in [entry, *siblings])


def held_by_queue(reservation: Reservation, others: Sequence[Entry]) -> bool:
    """Whether a job of the queue is on a card that this one could use."""
    leases, workers = LeaseTable(), {entry.owner.pid for entry in others if entry.owner}
    holders = {hold.pid for card in reservation.allowed() for hold in leases.state(card).holds}
    return bool(holders & workers) or any(map(_is_new_worker, holders))


def _is_new_worker(pid: int) -> bool:
    """A worker takes its cards a moment before its entry says so."""
    with suppress(psutil.Error, ValueError):
        return psutil.Process(pid).ppid() in {each.owner.pid for each in live_runners() if each.owner.is_here}
    return False


def _leaseless_slots(setup: Setup, need: Need) -> int:
    """How many jobs of this sort may run at once. 0 for one that leases or promised memory keep apart."""
    reservation = setup.reservation
    if reservation.no_gpu or reservation.request.allotted:
        return 1
    cards = reservation.allowed() if setup.options.share else []
    return len(cards) if any(card.free is None or not needed_free(card, need) for card in cards) else 0
