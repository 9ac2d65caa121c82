"""A runner's workers that have not yet taken their job, in the order of the queue's line."""

import json
import os
import subprocess
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from launcher.batch.queue.entry import Entry
from launcher.batch.queue.store import Store
from launcher.batch.slurm.submission import without_allocation
from launcher.errors import LAUNCHER_ERROR, UserError
from launcher.gpus.visible import VISIBLE
from launcher.record.paths import home
from launcher.system.detached import own_command, start_detached

_MOST_FALSE_STARTS = 3
_HOME_VARIABLES = ("SAFE_TRAIN_HOME", "XDG_STATE_HOME", "HOME", "LOCALAPPDATA")


class Call(NamedTuple):
    """What a worker is told."""

    job: int
    revision: int
    runner: int  # its process id
    max_gpus: int | None
    ahead: Sequence[tuple[int, int]]  # the jobs before it in the line, and how many cards each wants


class _Worker:
    def __init__(self, entry: Entry, process: "subprocess.Popen[bytes]") -> None:
        self.entry, self.process = entry, process
        self.wanted: int | None = None  # it says so once it has to wait, and others may try
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self.process.stdout
        with suppress(OSError, ValueError), self.process.stdout as words:
            self.wanted = int(words.readline())

    def dismiss(self) -> None:
        """One that has taken its job takes no notice."""
        if self.process.stdin:
            self.process.stdin.close()


class Standby:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._workers: dict[int, _Worker] = {}
        self._children: dict[subprocess.Popen[bytes], int] = {}
        self._false_starts: Counter[tuple[int, int]] = Counter()

    @property
    def starting(self) -> bool:
        return any(worker.wanted is None for worker in self._workers.values())

    @property
    def jobs_with_a_process(self) -> set[int]:
        return set(self._children.values())

    def reap(self) -> bool:
        """Returns whether a worker was killed, or failed."""
        before = self._children
        self._children = {child: job for child, job in before.items() if child.poll() is None}
        return any(child.returncode for child in before)

    def staff(self, line: Sequence[Entry], max_gpus: int | None) -> None:
        """Starts a worker only once all those before it have found that they must wait."""
        self._dismiss_all_but(line)
        ahead: list[tuple[int, int]] = []
        for entry in line:
            worker = self._workers.get(entry.id)
            if entry.state == "queued" and not worker:
                return self._start(entry, Call(entry.id, entry.revision, os.getpid(), max_gpus, ahead))
            wanted = worker.wanted if worker else entry.wanted
            if wanted is None:
                break
            ahead.append((entry.id, wanted))
        return None

    def _dismiss_all_but(self, line: Sequence[Entry]) -> None:
        for number, worker in [*self._workers.items()]:
            if worker.entry not in line or worker.process.returncode is not None:
                self._workers.pop(number).dismiss()
                if worker.process.returncode:
                    self._false_starts[number, worker.entry.revision] += 1

    def _start(self, entry: Entry, call: Call) -> None:
        try:
            if self._false_starts[entry.id, entry.revision] >= _MOST_FALSE_STARTS:
                raise UserError("Its launcher died three times before it could start the command.")
            process = start_detached(
                [*own_command("launcher.batch.queue.worker"), json.dumps(call)],
                env=worker_environment(self._store.order(entry.id).job.env, os.environ),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
        except (UserError, OSError, ValueError) as error:
            self._store.put(entry.ended_as("failed", str(error), LAUNCHER_ERROR))
        else:
            self._children[process] = entry.id
            self._workers[entry.id] = _Worker(entry, process)


def worker_environment(stored: Mapping[str, str], ours: Mapping[str, str]) -> dict[str, str]:
    """The job's own, but within the runner's cards if it names none, or if Slurm allotted them."""
    env = without_allocation(stored)
    if VISIBLE in ours and (VISIBLE not in env or "SLURM_JOB_ID" in ours):
        env[VISIBLE] = ours[VISIBLE]
    if "SAFE_TRAIN_HOME" in ours or any(env.get(name) != ours.get(name) for name in _HOME_VARIABLES):
        env["SAFE_TRAIN_HOME"] = str(home())
    return env
