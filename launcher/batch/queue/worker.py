"""The process that runs one job of the queue, as `safe-train -- COMMAND` would.

It takes the job and records its end by itself, so a runner that is killed loses nothing.
The runner gives it the job's environment, a `Call` as JSON, and pipes as stdin and stdout.
"""

import json
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

import psutil

from launcher.batch.queue.actions import send_back
from launcher.batch.queue.admission import Admission, Answer, held_by_queue
from launcher.batch.queue.control import is_paused
from launcher.batch.queue.entry import Entry
from launcher.batch.queue.owner import Owner
from launcher.batch.queue.settling import concluded
from launcher.batch.queue.standby import Call
from launcher.batch.queue.store import Store
from launcher.batch.queue.view import View
from launcher.batch.slurm.ticket import output_file
from launcher.errors import LAUNCHER_ERROR, UserError
from launcher.lifecycle import carry_out
from launcher.model.run import Run, now
from launcher.record.files import make_private
from launcher.record.paths import new_id
from launcher.record.secrets import scrub, secret_values
from launcher.results.history.labels import write_label
from launcher.run.attempt.interruption import Interruption
from launcher.run.attempt.log import cap_output
from launcher.run.setup import Setup, set_up
from launcher.system import Signals
from launcher.system.console import Console
from launcher.system.events import Interrupted

_POLL = 0.5
_DISK_PATIENCE = 12 * 3600


def main() -> NoReturn:
    call = Call(*json.loads(sys.argv[1]))
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # it is how a job is cancelled, so it cannot stay ignored
    store = Store()
    entry = store.get(call.job)
    try:
        if entry and entry.revision == call.revision:
            _work(store, entry, call)
    except (psutil.NoSuchProcess, UserError):  # the runner is gone, or meets the same trouble
        os._exit(LAUNCHER_ERROR)
    os._exit(0 if entry else LAUNCHER_ERROR)


def _work(store: Store, entry: Entry, call: Call) -> None:
    runner, view = Owner.of(call.runner), View(store)
    secrets: list[str] = []
    try:
        order = store.order(entry.id)
        secrets = secret_values(order.job.argv, order.job.env)
        admitted = _await_turn(store, entry, call, view)
    except UserError as error:
        store.put(entry.ended_as("failed", scrub(str(error), secrets), error.exit_code))
        return
    if admitted is None:
        return
    setup, admission = admitted
    mine = replace(
        entry,
        state="waiting",
        run=entry.run or new_id(),
        owner=Owner.of(os.getpid()),
        runner=runner,
        started=now(),
        gpus=[card.id for card in setup.reservation.cards],
        wanted=admission.wanted,
        leaseless=admission.slots > 0,
    )
    if store.put(mine):
        _Job(store, view, mine, setup).run()


def _await_turn(store: Store, entry: Entry, call: Call, view: View) -> tuple[Setup, Admission] | None:
    """The job stays queued meanwhile, so neither its --wait nor its deadline runs. None to give up."""
    dismissed, setup = _watch_stdin(), _set_up(store, entry)
    view.look()
    admission, waited, said = Admission(entry, call, setup, view), False, False
    while (answer := admission.ask()) is not Answer.LEAVE and not dismissed.is_set():
        if answer is not Answer.START:
            if answer is Answer.WAIT and not said:
                with suppress(OSError):
                    os.write(1, b"%d\n" % admission.wanted)
                said = True
            waited = True
            dismissed.wait(_POLL)
        elif waited:
            setup, waited = _renewed(setup, _set_up(store, entry)), False
            admission = Admission(entry, call, setup, view)
        else:
            return setup, admission
    return None


def _renewed(old: Setup, new: Setup) -> Setup:
    """Its files may have been edited while it waited. It keeps its turn, unless it asks for other cards."""
    if new.reservation.request == old.reservation.request:
        return new._replace(reservation=old.reservation)
    old.reservation.release()
    return new


def _set_up(store: Store, entry: Entry) -> Setup:
    order = store.order(entry.id)
    try:
        os.chdir(order.job.folder)
    except OSError as error:
        host = Owner.of(os.getpid()).host
        raise UserError(
            f"Its folder {order.job.folder} cannot be entered on {host} ({error.strerror})."
        ) from None
    setup = set_up(order.options, order.job.argv)
    reservation = setup.reservation
    reservation.label = f"job {entry.id} {entry.name}".rstrip() + f": {reservation.label}"
    reservation.patient = reservation.patient or entry.sweep is not None  # so that a sweep's runs stay alike
    return setup


class _Job:
    """A job that this worker has taken. It keeps the entry true while the run goes on."""

    def __init__(self, store: Store, view: View, entry: Entry, setup: Setup) -> None:
        self._store, self._view, self._entry, self._setup = store, view, entry, setup
        self._run_id = entry.run or ""
        self._started = False
        self._ended: Run | None = None
        self._console: Console | None = None

    def run(self) -> None:
        setup, store, number, run_id = self._setup, self._store, self._entry.id, self._run_id
        write_label(run_id, self._entry.label)
        _redirect_output(run_id)
        threading.Thread(target=_await_stop, args=(number,), daemon=True).start()
        setup.reservation.on_change, setup.reservation.excused = self._note_cards, self._is_behind_the_queue
        try:
            carry_out(setup._replace(options=replace(setup.options, run_id=run_id)), self)
        except Exception:
            reason = f"This is a bug in safe-train itself. Please report the end of {output_file(run_id)}."
            store.change(number, lambda e: e.ended_as("failed", reason, LAUNCHER_ERROR))
            raise
        # While this worker lives, nobody takes the job for interrupted. So it waits out a full disk.
        give_up = time.monotonic() + _DISK_PATIENCE
        while time.monotonic() < give_up:
            with suppress(UserError):
                store.change(number, lambda e: concluded(e, self._ended) if self._is_mine(e) else e)
                return
            time.sleep(_POLL)

    def watch(self, signals: Signals, console: Console) -> Interruption:
        cap_output(console, output_file(self._run_id))
        self._console = console
        return Interruption(signals, self._setup.ladder.limits.stop_grace)

    def hand_back(self, run: Run, interruption: Interruption, console: Console) -> Run:
        self._ended = replace(run, reason=scrub(run.reason, self._setup.secrets))
        return run

    def _note_cards(self) -> None:
        if self._started:  # no trouble with the queue may end the run
            with suppress(UserError):
                self._store.change(self._entry.id, self._with_cards)
            return
        # Unless this is on disk before the command starts, a crash would have it run twice.
        entry = self._store.change(self._entry.id, self._running)
        if entry is None or not self._is_mine(entry) or entry.stop:
            raise Interrupted(signal.SIGTERM)
        self._started = True

    def _running(self, entry: Entry) -> Entry:
        if not self._is_mine(entry) or entry.stop:
            return entry
        return send_back(entry) if is_paused() else replace(self._with_cards(entry), state="running")

    def _with_cards(self, entry: Entry) -> Entry:
        reservation = self._setup.reservation
        if not self._is_mine(entry):
            return entry
        if reservation.done:
            return replace(entry, released=True)
        gpus = [card.id for card in reservation.cards]
        entry = replace(entry, released=False, larger_than=reservation.larger_than)
        return replace(entry, gpus=gpus, wanted=len(gpus) or entry.wanted)

    def _is_behind_the_queue(self) -> bool:
        """Time spent behind the queue's own jobs is not counted."""
        with suppress(UserError):
            self._store.change(self._entry.id, self._with_cards)  # its siblings learn what it waits for
            self._view.look()
        others = [entry for entry in self._view.active if entry.has_place and entry.id != self._entry.id]
        behind = held_by_queue(self._setup.reservation, others)
        if behind and self._console:
            self._console.say("Waiting for a GPU that another job of the queue holds.")
            self._console = None  # once is enough
        return behind

    def _is_mine(self, entry: Entry) -> bool:
        return entry.active and entry.owner == self._entry.owner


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
        time.sleep(_POLL)
