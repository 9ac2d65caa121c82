"""The process between the launcher and the job, which sees to it that nothing is left behind.

It adopts the job's orphans, and ends them all when it is told to or when the launcher is gone,
even by SIGKILL. It runs as a script with few imports, because every attempt waits for it.

The launcher sends the job (marshalled), then lines:  signal N | end GRACE SPARED_GROUP
The reaper answers in lines:  started PID | failed ERRNO | exited CODE LEFT | empty | stuck PID...
Where it cannot adopt, as on macOS, it takes a census instead, and also reports:  seen PID...
"""

import errno
import marshal
import os
import select
import sys
import time

TYPE_CHECKING = False  # spares importing typing
if TYPE_CHECKING:
    import signal

    import psutil

    from launcher.system.census import Census
else:
    import _signal as signal  # the same without its enums, which are a third of the reaper's start

if sys.platform == "win32":
    raise ImportError("This module is for POSIX.")

_PR_SET_CHILD_SUBREAPER = 36
# A process inside a wedged GPU driver can outlast SIGKILL.
_KILL_PATIENCE = 10
_CENSUS_INTERVAL = 0.5


def adopt_orphans() -> bool:
    if sys.platform != "linux":
        return False
    try:
        import ctypes
    except ImportError:  # a Python built without libffi
        return False
    return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)


def become_job(argv: list[str], env: dict[str, str], mask: list[int], ignored: list[int]) -> None:
    """Undoes what Python and the launcher did to signals, then runs the command as a shell would."""
    for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_IGN if number in ignored else signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    try:
        os.execvpe(argv[0], argv, env)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    import shutil

    script = shutil.which(argv[0], path=env.get("PATH")) or argv[0]
    with open(script, "rb") as file:
        if b"\0" in file.read(80):
            raise OSError(errno.ENOEXEC, "a program for another system")
    os.execve("/bin/sh", ["sh", script, *argv[1:]], env)


def start_job(argv: list[str], env: dict[str, str], mask: list[int], ignored: list[int]) -> int:
    """Raises OSError if the command cannot be run."""
    read_end, write_end = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            become_job(argv, env, mask, ignored)
        except OSError as error:
            os.write(write_end, bytes([error.errno or errno.EINVAL]))
        finally:
            os._exit(127)
    os.close(write_end)
    failure = os.read(read_end, 1)
    os.close(read_end)
    if failure:
        raise OSError(failure[0], "")
    return pid


class Reaper:
    def __init__(self, line: int, job: int, grace: float, adopts: bool) -> None:
        self._line: int | None = line
        self._job: int | None = job
        self._grace = grace
        self._kill_at: float | None = None
        self._adopts = adopts
        self._census: Census | None = None
        self._seen: list[int] = []

    def run(self) -> None:
        wakeups, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
        while self._reap():
            overdue = -1 if self._kill_at is None else time.monotonic() - self._kill_at
            if overdue > _KILL_PATIENCE:
                return self._tell("stuck", *(member.pid for member in self._members()))
            if overdue >= 0:
                self._signal_all(signal.SIGKILL)
            timeout = 0.05 if self._kill_at is not None else None if self._adopts else _CENSUS_INTERVAL
            sources = [wakeups] if self._line is None else [wakeups, self._line]
            for source in select.select(sources, [], [], timeout)[0]:
                self._listen(source) if source == self._line else os.read(source, 4096)
        return self._tell("empty")

    def _reap(self) -> bool:
        """Whether anything is left."""
        code, left = None, True
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._job:
                    self._job, code = None, os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            left = False
        if not self._adopts:
            seen = [member.pid for member in self._members()]
            if seen != self._seen:
                self._tell("seen", *seen)
            self._seen, left = seen, bool(seen) or left
        if code is not None:
            self._tell("exited", code, int(left))
        return left

    def _listen(self, line: int) -> None:
        try:
            orders = os.read(line, 4096).decode().splitlines()
        except OSError:
            orders = []
        if not orders:
            self._line = None
            self._end(self._grace, 0)
        for verb, *words in map(str.split, orders):
            if verb == "end":
                self._end(float(words[0]), int(words[1]))
            elif self._job:
                try:  # noqa: SIM105 - contextlib would slow the start
                    os.kill(self._job, int(words[0]))
                except PermissionError:  # the job is sudo
                    pass

    def _end(self, grace: float, spared_group: int) -> None:
        if self._kill_at is None:
            self._signal_all(signal.SIGTERM, spared_group)
            self._signal_all(signal.SIGCONT)  # a stopped process handles nothing
        self._kill_at = min(self._kill_at or float("inf"), time.monotonic() + grace)

    def _members(self) -> "list[psutil.Process]":
        from launcher.system.census import Census

        self._census = self._census or Census(os.getpid())
        return self._census.members()

    def _signal_all(self, number: int, spared_group: int = 0) -> None:
        import psutil

        for member in self._members():
            try:
                if not spared_group or os.getpgid(member.pid) != spared_group:
                    member.send_signal(number)
            except (psutil.Error, OSError):
                continue

    def _tell(self, *words: object) -> None:
        if self._line is not None:
            tell(self._line, *words)


def tell(line: int, *words: object) -> None:
    try:
        os.write(line, f"{' '.join(map(str, words))}\n".encode())
    except OSError:  # the launcher is gone, which the next read will show
        return


def main(line: int) -> None:
    with open(line, "rb", buffering=0, closefd=False) as file:
        data = b""
        size = int.from_bytes(file.read(4), "big")
        while len(data) < size and (more := file.read(size - len(data))):
            data += more
    if not size or len(data) < size:
        return None
    order = marshal.loads(data)
    sys.path[:] = order["path"]
    for descriptor in (line, *order["held"]):
        os.set_inheritable(descriptor, False)
    adopts = adopt_orphans()
    try:
        job = start_job(order["argv"], order["env"], order["mask"], order["ignored"])
    except OSError as error:
        return tell(line, "failed", error.errno)
    # The job stays in the launcher's group, where the terminal treats it as it would bare.
    # The reaper leaves, so that it outlives a SIGKILL to that group.
    os.setsid()
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nothing, descriptor)
    tell(line, "started", job)
    Reaper(line, job, order["grace"], adopts).run()
    return tell(order["held"][-1])  # the backup reaper may go


if __name__ == "__main__":
    main(int(sys.argv[1]))
    os._exit(0)
