"""A job's process and all its descendants, held by a job object."""

import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import psutil

from launcher.system.events import Meaning, Received
from launcher.system.windows import api
from launcher.system.windows.command import command_line
from launcher.system.windows.job_object import JobObject
from launcher.system.windows.signals import CTRL_BREAK, hears_ctrl_c
from launcher.system.windows.streams import UNICODE_OUTPUT, is_terminal

_SUSPENDED = 0x4
_KILLED = 137  # as after SIGKILL
_DIED_OF_CONSOLE_EVENT = 0xC000013A
_EVENT_TIME = 0.5
_POLL = 0.05
# A process inside a wedged GPU driver can outlast its killing.
_KILL_PATIENCE = 10


class ProcessTree:
    """`wake` is called, from another thread, whenever `exit_code` or `gone` changes.

    Raises OSError if the command cannot be run. A dead launcher's job is killed at once,
    so nothing needs `grace`, or has to hold the leases in the meantime.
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
        self.exit_code: int | None = None  # unsigned, such as 0xC0000005
        self.gone = False
        self.stuck: list[int] = []  # what outlasted being killed
        self._asked = False
        self._kill_at = float("inf")
        self._changed = threading.Event()
        # At a console Python can print any character. On our pipe it would raise UnicodeEncodeError.
        names = dict(UNICODE_OUTPUT) if is_terminal(1) else {}
        names |= {name.upper(): text for name, text in env.items()}
        line = command_line(argv, names)
        # Ctrl-Break, the only way to ask for a stop, needs a process group. But a new group is deaf
        # to Ctrl-C, so the job gets one only where it would be deaf anyway, as in the queue.
        self._own_group = not hears_ctrl_c()
        self._job = JobObject()
        try:
            self._start(line, names, outputs)
        except OSError as error:
            self._job.close()
            error.strerror = str(error.strerror).replace("%1", "it")
            raise
        self.pid = self._process.pid
        threading.Thread(target=self._await_exit, args=(wake,), daemon=True).start()
        threading.Thread(target=self._sweep, args=(wake,), daemon=True).start()

    def _start(self, line: str, env: dict[str, str], outputs: tuple[int, int]) -> None:
        """Suspended, or its first children could be born outside the job object."""
        flags = _SUSPENDED | (subprocess.CREATE_NEW_PROCESS_GROUP if self._own_group else 0)
        self._process = subprocess.Popen(
            line, env=env, stdout=outputs[0], stderr=outputs[1], creationflags=flags
        )
        try:
            self._job.adopt(self._process.pid)
        except OSError:
            self._process.kill()
            raise

    def _await_exit(self, wake: Callable[[], None]) -> None:
        code = self._process.wait()
        if code == _DIED_OF_CONSOLE_EVENT and not self._asked:
            time.sleep(_EVENT_TIME)  # a closing console tells the job first, and us once it has died
        self.gone = self._pids() in ([], [self.pid])
        self.exit_code = code
        self._changed.set()
        wake()

    def _sweep(self, wake: Callable[[], None]) -> None:
        """Kills when it is time to, and notices when the last member has gone."""
        self._changed.wait()
        while self.exit_code is None or self._pids():
            overdue = time.monotonic() - self._kill_at
            if overdue > _KILL_PATIENCE:
                self.stuck = self._pids()
                break
            if overdue >= 0:
                with suppress(OSError):
                    self._job.kill(_KILLED)
            time.sleep(_POLL)
        if self.exit_code is None:
            self.exit_code = _KILLED
        self.gone = True
        wake()

    def _pids(self) -> list[int]:
        with suppress(OSError):
            return self._job.pids()
        return []

    def members(self) -> list[psutil.Process]:
        members = []
        for pid in self._pids():
            with suppress(psutil.Error):
                members.append(psutil.Process(pid))
        return members

    def pass_on(self, received: Received) -> None:
        """Asks the job to stop, unless the console has told it already."""
        if received.to_group and not self._own_group:
            # Those who are saving their work after one event must not be cut short by a second.
            self._asked = True
        elif received.meaning in (Meaning.INTERRUPT, Meaning.TERMINATE):
            self._ask_to_stop()

    def end(self, grace: float) -> None:
        """Asks every member to stop, and kills those left after `grace`. It does not wait."""
        self._kill_at = min(self._kill_at, time.monotonic() + grace)
        if grace:
            self._ask_to_stop()
        self._changed.set()

    def _ask_to_stop(self) -> None:
        asked, self._asked = self._asked, True
        if not asked and not self._send_break():
            self.end(0)  # waiting would gain nothing

    def _send_break(self) -> bool:
        if self._own_group:
            with suppress(OSError):  # there is no console, or no member is on it
                # Popen's handle keeps this id from being given to another process.
                return bool(api.send_console_event(CTRL_BREAK, self.pid))
        return False

    def close(self) -> None:
        """Whatever is still alive is killed."""
        self._job.close()
