"""Signals to the launcher, turned into events."""

import os
import select
import signal
import subprocess
import time
from contextlib import suppress
from typing import Any

from launcher.system.events import Inbox, Meaning, Received

MEANINGS = {
    signal.SIGINT: Meaning.INTERRUPT,
    signal.SIGQUIT: Meaning.INTERRUPT,
    signal.SIGTERM: Meaning.TERMINATE,
    signal.SIGHUP: Meaning.HANGUP,
    signal.SIGUSR1: Meaning.MESSAGE,
    signal.SIGUSR2: Meaning.MESSAGE,
    signal.SIGWINCH: Meaning.RESIZE,
}
# Slurm, systemd and `timeout` signal one process after another.
_SENDER_TIME = 0.05


class Signals:
    """A context in which signals wait to be asked for."""

    def __init__(self) -> None:
        self._inbox = Inbox()
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "Signals":
        # Handling an ignored signal would cancel nohup for the job too.
        handled = [number for number in MEANINGS if signal.getsignal(number) != signal.SIG_IGN]
        for number in handled:
            self._previous[number] = signal.signal(number, lambda number, _: self._inbox.put(number))
        # Inherited as ignored, it would make the kernel discard exit codes.
        self._previous[signal.SIGCHLD] = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._bystander = _Bystander([number for number in handled if number != signal.SIGWINCH])
        return self

    def __exit__(self, *_: object) -> None:
        self._bystander.close()
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def wake(self) -> None:
        """Ends the current `wait`. Any thread may call it."""
        self._inbox.put(None)

    def wait(self, seconds: float) -> list[Received]:
        numbers = self._inbox.take(seconds)
        if not numbers:
            return []
        time.sleep(_SENDER_TIME)
        numbers += self._inbox.take(0)
        seen = self._bystander.seen()
        return [Received(n, MEANINGS[signal.Signals(n)], n in seen) for n in dict.fromkeys(numbers)]

    @staticmethod
    def die_of(number: int) -> None:
        """A shell loop stops at Ctrl-C only if its command died of it, which exit 130 is not."""
        if number == signal.SIGINT:
            signal.signal(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)


class _Bystander:
    """A bystander in our process group. What it receives was sent to the group, so the job has it too."""

    def __init__(self, numbers: list[signal.Signals]) -> None:
        traps = "".join(f"trap 'echo {int(n)}; again=1' {n.name.removeprefix('SIG')}; " for n in numbers)
        script = traps + 'while again=; do if read -r _; then echo .; else [ "$again" ] || exit; fi; done'
        self._shell: subprocess.Popen[bytes] | None = None
        pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
        with suppress(OSError):
            self._shell = subprocess.Popen(
                ["/bin/sh", "-c", script], stdin=pipe, stdout=pipe, stderr=nothing, bufsize=0, env={}
            )

    def seen(self) -> set[int]:
        """The signals since the last call. The shell runs its traps before it answers."""
        answer = b""
        if self._shell and self._shell.stdin and self._shell.stdout:
            with suppress(OSError):
                self._shell.stdin.write(b"\n")
                while b"." not in answer and select.select([self._shell.stdout], [], [], 2)[0]:
                    answer += self._shell.stdout.read(4096) or b"."
        return {int(word) for word in answer.split() if word.isdigit()}

    def close(self) -> None:
        if self._shell:
            with self._shell:
                self._shell.kill()
