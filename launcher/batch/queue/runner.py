"""Drains the queue: it starts a worker for the first job, and the next once that one has its card."""

import os
import subprocess
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from launcher.batch.queue.entry import Entry
from launcher.batch.queue.listing import describe_change, tally
from launcher.batch.queue.owner import Owner
from launcher.batch.queue.settling import settle
from launcher.batch.queue.store import Store
from launcher.batch.slurm.submission import without_allocation
from launcher.errors import LAUNCHER_ERROR, UserError
from launcher.gpus.visible import VISIBLE
from launcher.record.paths import home
from launcher.system import Signals
from launcher.system.console import Tone
from launcher.system.detached import own_command, start_detached
from launcher.system.events import Meaning

_BRISK, _IDLE = 0.1, 0.5
_MOST_FALSE_STARTS = 3
_HOME_VARIABLES = ("SAFE_TRAIN_HOME", "XDG_STATE_HOME", "HOME", "LOCALAPPDATA")


@dataclass(frozen=True)
class _Next:
    """A worker that has not yet taken its job."""

    entry: Entry
    process: "subprocess.Popen[bytes]"


class Runner:
    """`show` is given the jobs of this run of the queue, at every look."""

    def __init__(
        self, store: Store, say: Callable[[str, Tone], None], show: Callable[[list[Entry]], None]
    ) -> None:
        self._store, self._say, self._show = store, say, show
        self._me = Owner.of(os.getpid())
        self._next: _Next | None = None
        self._children: list[subprocess.Popen[bytes]] = []
        self._starts: Counter[int] = Counter()
        self._signal: int | None = None  # after which no job starts
        self._stopping = False
        # Taken before settling, so that what a crash left behind is reported.
        self._seen = {entry.id: entry for entry in store.entries() if entry.active_here}
        self._adopted = set(self._seen)

    def run(self) -> int:
        """Returns the exit code."""
        with Signals() as signals:
            while self._look():
                for received in signals.wait(_BRISK if self._next else _IDLE):
                    if received.meaning is Meaning.HANGUP:
                        return 128 + received.number
                    if received.meaning in (Meaning.INTERRUPT, Meaning.TERMINATE):
                        self._interrupt(received.number, at_once=received.meaning is Meaning.TERMINATE)
        jobs = list(self._seen.values())
        bad = any(entry.state in ("failed", "interrupted") for entry in jobs)
        self._say(
            tally(jobs) if jobs else "The queue is empty. Add to it with: safe-train queue add -- COMMAND",
            "bad" if bad else "plain",
        )
        return 128 + self._signal if self._signal else int(bad)

    def _look(self) -> bool:
        """Returns whether there is more to do."""
        # Polled before the entries are read, so a worker that has ended has had its last word.
        self._children = [child for child in self._children if child.poll() is None]
        entries = settle(self._store, slurm=False)
        self._report(entries)
        here = [entry for entry in entries if entry.active_here]
        first = next((entry for entry in entries if entry.state == "queued"), None)
        if self._next and (
            self._signal or self._next.entry != first or self._next.process.returncode is not None
        ):
            self._dismiss(self._next)
        if self._signal:
            mine = [entry for entry in here if self._is_mine(entry)]
            for entry in mine:
                if not entry.stop and (self._stopping or entry.state == "waiting"):
                    self._store.put(replace(entry, stop="interrupted"))
            return bool(mine or self._children)
        if first and not self._next and all(entry.state == "running" for entry in here):
            self._start(first)
        return bool(first or here or self._children)

    def _report(self, entries: list[Entry]) -> None:
        for entry in entries:
            before = self._seen.get(entry.id)
            if before or entry.state == "queued" or entry.active_here:
                self._seen[entry.id] = entry
                if entry.id in self._adopted and entry.active_here:
                    self._say(f"Job {entry.id} is already {entry.state}.", "plain")
                elif entry.state != (before.state if before else "queued") and entry.state != "waiting":
                    self._say(*describe_change(entry))
            if entry.state != "queued" and entry.state != "waiting":
                del self._starts[entry.id]
        self._adopted.clear()
        self._show(sorted(self._seen.values(), key=lambda entry: entry.id))

    def _start(self, entry: Entry) -> None:
        self._starts[entry.id] += 1
        try:
            if self._starts[entry.id] > _MOST_FALSE_STARTS:
                raise UserError("Its launcher died three times before it could start the command.")
            process = start_detached(
                [
                    *own_command("launcher.batch.queue.worker"),
                    *map(str, (entry.id, entry.revision, os.getpid())),
                ],
                env=worker_environment(self._store.order(entry.id).job.env, os.environ),
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
            )
        except (UserError, OSError, ValueError) as error:
            self._store.put(entry.ended_as("failed", str(error), LAUNCHER_ERROR))
        else:
            self._children.append(process)
            self._next = _Next(entry, process)

    def _dismiss(self, worker: _Next) -> None:
        """One that has taken its job takes no notice."""
        if worker.process.stdin:
            worker.process.stdin.close()
        if self._store.get(worker.entry.id) == worker.entry and worker.process.returncode is None:
            self._starts[worker.entry.id] -= 1  # it only gave way to a retried job
        self._next = None

    def _is_mine(self, entry: Entry) -> bool:
        """A job whose runner has died is adopted."""
        return entry.runner is None or entry.runner == self._me or not entry.runner.is_alive()

    def _interrupt(self, number: int, at_once: bool) -> None:
        self._stopping = self._stopping or at_once or self._signal is not None
        self._signal = self._signal or number
        if self._stopping:
            self._say("Stopping the running jobs. `safe-train queue retry` lets them go on.", "plain")
        else:
            self._say("No further job will start. Press Ctrl-C again to stop the running ones too.", "plain")


def worker_environment(stored: Mapping[str, str], ours: Mapping[str, str]) -> dict[str, str]:
    """The job's own, but within the runner's cards if it names none, or if Slurm allotted them."""
    env = without_allocation(stored)
    if VISIBLE in ours and (VISIBLE not in env or "SLURM_JOB_ID" in ours):
        env[VISIBLE] = ours[VISIBLE]
    if "SAFE_TRAIN_HOME" in ours or any(env.get(name) != ours.get(name) for name in _HOME_VARIABLES):
        env["SAFE_TRAIN_HOME"] = str(home())
    return env
