"""The process that runs one job of the queue, as `safe-train -- COMMAND` would.

It takes the job and records its end by itself, so a runner that is killed loses nothing.
The runner gives it the job's environment, the arguments ID REVISION RUNNER_PID, and a pipe as stdin.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

import psutil

from launcher.batch.queue.entry import Entry
from launcher.batch.queue.owner import Owner
from launcher.batch.queue.settling import concluded
from launcher.batch.queue.store import Store
from launcher.batch.slurm.ticket import output_file, read_record
from launcher.errors import LAUNCHER_ERROR, UserError
from launcher.gpus.choice import Need
from launcher.gpus.leases import lease_holder
from launcher.gpus.reservation import Reservation, Terms
from launcher.lifecycle import carry_out
from launcher.model.run import now
from launcher.record.files import make_private
from launcher.record.paths import new_id
from launcher.record.secrets import scrub, secret_values
from launcher.run.remembering import Memory
from launcher.run.setup import Setup, set_up
from launcher.system.events import Interrupted

_POLL = 0.25


def main() -> NoReturn:
    number, revision, runner = map(int, sys.argv[1:])
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # it is how a job is cancelled, so it cannot stay ignored
    store = Store()
    entry = store.get(number)
    with suppress(psutil.NoSuchProcess, UserError):  # the runner is gone, or meets the same trouble
        if entry and entry.revision == revision:
            Worker(store, entry, Owner.of(runner)).work()
    os._exit(0)


class Worker:
    def __init__(self, store: Store, entry: Entry, runner: Owner) -> None:
        self._store, self._entry, self._runner = store, entry, runner
        self._dismissed = _watch_stdin()
        self._secrets: list[str] = []

    def work(self) -> None:
        store, entry = self._store, self._entry
        try:
            setup = self._await_turn()
        except UserError as error:
            store.put(entry.ended_as("failed", scrub(str(error), self._secrets), error.exit_code))
            return
        if setup is None:
            return
        run_id, me = entry.run or new_id(), Owner.of(os.getpid())
        mine = replace(entry, state="waiting", run=run_id, owner=me, runner=self._runner, started=now())
        if not store.put(replace(mine, leaseless=_leaseless_slots(setup) > 0)):
            return
        _redirect_output(run_id)
        threading.Thread(target=_await_stop, args=(entry.id,), daemon=True).start()
        reservation = _QueueReservation(setup, store, entry.id, me)
        try:
            carry_out(setup._replace(options=replace(setup.options, run_id=run_id), reservation=reservation))
        except Exception:
            reason = f"This is a bug in safe-train itself. Please report the end of {output_file(run_id)}."
            store.change(entry.id, lambda e: e.ended_as("failed", reason, LAUNCHER_ERROR))
            raise
        store.change(entry.id, lambda e: concluded(e, read_record(run_id)) if e.owner == me else e)

    def _await_turn(self) -> Setup | None:
        """The job stays queued meanwhile, so neither its --wait nor its deadline runs. None to give up."""
        setup = self._set_up()
        need, waited = Memory(setup, lambda *_: None).need(), False
        while self._is_crowded_out(setup, need):
            waited = True
            if self._dismissed.wait(_POLL) or self._store.get(self._entry.id) != self._entry:
                return None
        if self._dismissed.is_set():
            return None
        return self._set_up() if waited else setup  # its files may have been edited

    def _is_crowded_out(self, setup: Setup, need: Need) -> bool:
        others = _active_here(self._store)
        slots = _leaseless_slots(setup)
        if slots and sum(entry.leaseless for entry in others) >= slots:
            return True
        return _held_by_queue(setup.reservation, need, others)

    def _set_up(self) -> Setup:
        order = self._store.order(self._entry.id)
        self._secrets = secret_values(order.job.argv, order.job.env)
        try:
            os.chdir(order.job.folder)
        except OSError as error:
            raise UserError(
                f"Its folder {order.job.folder} cannot be entered on {self._runner.host} ({error.strerror})."
            ) from None
        return set_up(order.options, order.job.argv)


class _QueueReservation(Reservation):
    """Marks the job as running once it has cards. Time spent behind the queue's own jobs is not counted."""

    def __init__(self, setup: Setup, store: Store, number: int, me: Owner) -> None:
        options = setup.options
        terms = Terms(options.wait, options.share, options.require_gpu)
        super().__init__(setup.reservation.request, terms, setup.job.env)
        self._store, self._number, self._me = store, number, me
        self._started = False

    def acquire(self, need: Need, say: Callable[[str], None], sleep: Callable[[float], None]) -> None:
        self.release()
        said = False
        while _held_by_queue(self, need, _active_here(self._store)):
            if not said:
                say("Waiting for a GPU that another job of the queue holds.")
                said = True
            sleep(_POLL)
        super().acquire(need, say, sleep)
        if self._started:  # a move to another card, which no trouble with the queue may prevent
            with suppress(UserError):
                self._store.change(self._number, self._running)
            return
        # Unless this is on disk before the command starts, a crash would have it run twice.
        entry = self._store.change(self._number, self._running)
        if entry is None or entry.owner != self._me or entry.stop:
            raise Interrupted(signal.SIGTERM)
        self._started = True

    def _running(self, entry: Entry) -> Entry:
        if entry.owner != self._me or entry.stop:
            return entry
        return replace(entry, state="running", gpus=[card.id for card in self.cards])


def _active_here(store: Store) -> list[Entry]:
    with suppress(UserError):
        return [entry for entry in store.entries() if entry.active_here]
    return []


def _held_by_queue(reservation: Reservation, need: Need, others: list[Entry]) -> bool:
    """Whether the job cannot start now, and a job of the queue holds a card that it could use."""
    workers = {entry.owner.pid for entry in others if entry.owner}
    if not workers or not any(lease_holder(card) in workers for card in reservation.allowed()):
        return False
    return bool(reservation.preview(need)[1])


def _leaseless_slots(setup: Setup) -> int:
    """How many jobs of this sort may run at once. 0 for one that leases keep apart."""
    reservation = setup.reservation
    if reservation.no_gpu or reservation.request.allotted:
        return 1
    return len(reservation.allowed()) if setup.options.share else 0


def _watch_stdin() -> threading.Event:
    """The runner closes the pipe, or dies, when no further job should start."""
    pipe, closed = os.dup(0), threading.Event()
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)

    def watch() -> None:
        with suppress(OSError):
            os.read(pipe, 1)
        closed.set()

    threading.Thread(target=watch, daemon=True).start()
    return closed


def _redirect_output(run_id: str) -> None:
    path = output_file(run_id)
    try:
        make_private(path.parent)
        output = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    except OSError:  # the run itself warns of the state folder
        output = os.open(os.devnull, os.O_WRONLY)
    for descriptor in (1, 2):
        os.dup2(output, descriptor)
    os.close(output)


def _await_stop(number: int) -> None:
    """A request in the entry reaches a worker on any machine, and can never hit another process."""
    store = Store()
    while True:
        with suppress(OSError):
            if (entry := store.get(number)) and entry.stop:
                return signal.raise_signal(signal.SIGTERM)
        time.sleep(2 * _POLL)
