"""A job's process and all its descendants, held by a reaper."""

import marshal
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from launcher.system.census import Census
from launcher.system.events import Meaning, Received
from launcher.system.posix.lease import trust
from launcher.system.posix.signals import MEANINGS

_HERE = Path(__file__).parent
# It only waits, unless its input ends without a line. Its command line shares no word with ours.
_BACKUP_REAPER = 'read _ || exec "$PYTHON" "$SCRIPT" "$JOB" "$BORN_BY" "$GRACE"'


class ProcessTree:
    """`wake` is called, from another thread, whenever `exit_code` or `gone` changes.

    Raises OSError if the command cannot be run.
    """

    def __init__(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        *,
        outputs: tuple[int, int],
        grace: float,
        wake: Callable[[], None],
    ) -> None:
        self.exit_code: int | None = None  # 128+n for a signal
        self.gone = False
        self.stuck: list[int] = []  # what outlasted SIGKILL
        self._seen: list[int] = []  # by a reaper that cannot adopt, whose orphans are not below it
        self._told_group = 0
        self._line, theirs = socket.socketpair()
        self._reports = self._line.makefile(encoding="ascii")
        # The reaper holds the leases too, so a card stays taken until a dead launcher's job is gone.
        cue, self._curtain = os.pipe()
        copies = [os.dup(trust()), os.dup(self._curtain)]
        self._backup_reaper: subprocess.Popen[bytes] | None = None
        # Blocked from birth, the reaper cannot die of a signal that is meant for the job.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, MEANINGS)
        try:
            for descriptor in (theirs.fileno(), *copies):
                os.set_inheritable(descriptor, True)
            self._reaper = subprocess.Popen(
                [sys.executable, "-I", "-S", str(_HERE / "reaper.py"), str(theirs.fileno())],
                stdout=outputs[0],
                stderr=outputs[1],
                close_fds=False,  # what the shell opened for the job, such as <(...), must reach it
                cwd=os.curdir,  # keeps Popen off posix_spawn, which leaves two signals ignored
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            for descriptor in (theirs.detach(), *copies):
                os.close(descriptor)
        self._census = Census(self._reaper.pid)
        order = {
            "argv": list(argv),
            "env": dict(env),
            "grace": grace,
            "held": copies,
            "mask": [int(number) for number in mask],
            "ignored": [int(n) for n in MEANINGS if signal.getsignal(n) == signal.SIG_IGN],
            "path": [*sys.path, str(_HERE.parents[2])],
        }
        try:
            self.pid = self._start(marshal.dumps(order))
            self._start_backup_reaper(cue, grace)
        finally:
            os.close(cue)
        threading.Thread(target=self._listen, args=(wake,), daemon=True).start()

    def _start(self, order: bytes) -> int:
        self._line.sendall(len(order).to_bytes(4, "big") + order)
        verb, number = self._reports.readline().split() or ["failed", "0"]
        if verb == "failed":
            self.close()
            raise OSError(int(number), os.strerror(int(number)) if int(number) else "its reaper was killed")
        return int(number)

    def _start_backup_reaper(self, cue: int, grace: float) -> None:
        """It holds the leases and ends the job, if we and the reaper are killed together."""
        facts = {"PYTHON": sys.executable, "SCRIPT": _HERE / "backup_reaper.py", "JOB": self.pid}
        facts |= {"BORN_BY": time.time(), "GRACE": grace}
        with suppress(OSError):
            self._backup_reaper = subprocess.Popen(
                ["/bin/sh", "-c", _BACKUP_REAPER],
                env={**os.environ, **{name: str(value) for name, value in facts.items()}},
                stdin=cue,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[trust()],
                start_new_session=True,
            )

    def _listen(self, wake: Callable[[], None]) -> None:
        verb = ""
        with suppress(OSError):
            for report in self._reports:
                verb, *words = report.split()
                if verb == "seen":
                    self._seen = [int(word) for word in words]
                    continue
                if verb != "exited":
                    self.stuck = [int(word) for word in words]
                    break
                code, left = map(int, words)
                self.exit_code = 128 - code if code < 0 else code
                if left:
                    wake()
        if verb not in ("empty", "stuck"):
            self._sweep_for_reaper()
        if self.exit_code is None:
            self.exit_code = 128 + signal.SIGKILL
        self.gone = True
        wake()

    def _sweep_for_reaper(self) -> None:
        """The reaper was killed. A job that nobody can watch must not go on holding a card."""
        doomed = self.members()
        if self.exit_code is None:
            with suppress(psutil.Error):
                doomed += [psutil.Process(self.pid), *Census(self.pid).members()]
        for process in doomed:
            with suppress(psutil.Error):
                process.kill()

    def members(self) -> list[psutil.Process]:
        return self._census.members(self._seen)

    def pass_on(self, received: Received) -> None:
        """Delivers a signal to the job, unless it has it already."""
        # Those who are saving their work after one signal must not be cut short by a second.
        if received.to_group and received.meaning in (Meaning.INTERRUPT, Meaning.TERMINATE):
            self._told_group = os.getpgrp()
        with suppress(OSError):
            if not received.to_group or os.getpgid(self.pid) != os.getpgrp():
                self._order("signal", received.number)
            if received.meaning is Meaning.TERMINATE:
                self._order("signal", signal.SIGCONT)

    def end(self, grace: float) -> None:
        """Asks every member to stop, and kills those left after `grace`. It does not wait."""
        self._order("end", grace, self._told_group)

    def close(self) -> None:
        """Whatever is still alive is ended by the reaper."""
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)
        with suppress(subprocess.TimeoutExpired):
            self._reaper.wait(None if self.gone else 1)
        if self._reaper.returncode is not None:
            self._reports.close()
            self._line.close()
        with suppress(OSError):
            os.write(self._curtain, b"\n")
        os.close(self._curtain)
        if self._backup_reaper:
            with suppress(subprocess.TimeoutExpired):
                self._backup_reaper.wait(1)

    def _order(self, verb: str, *numbers: float) -> None:
        with suppress(OSError):
            self._line.sendall(f"{verb} {' '.join(str(n + 0) for n in numbers)}\n".encode())
