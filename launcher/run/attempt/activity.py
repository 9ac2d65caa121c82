"""Whether a job's processes are doing anything."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import psutil

from launcher.system.proc import file_offsets, writes_include_sockets

# A blocked process still polls a little: torchrun does, and so do the frameworks' thread pools.
_IDLE_CPU_SHARE = 0.03
_CLOCK_TICKS = 0.025
_IDLE_BYTE_RATE = 4096
_HEARTBEAT_PAUSE = 3.5


class _Work(NamedTuple):
    cpu: float = 0
    read: int = 0
    written: int = 0  # to files, pipes and sockets alike
    filed: int = 0  # moves when a file is written

    def since(self, earlier: "_Work") -> "_Work":
        return _Work._make(now - then for now, then in zip(self, earlier, strict=True))


class Activity:
    """Each call compares with the one before it."""

    def __init__(self) -> None:
        self._before: dict[psutil.Process, _Work] = {}
        self.filing = False  # it was writing steadily to a file
        self._at = self._wrote_at = time.monotonic()

    def busy(self, members: Sequence[psutil.Process], *, heartbeats_count: bool) -> bool:
        """A heartbeat is a small write after a pause, or a trickle on a socket, as torchrun's polling is."""
        now = time.monotonic()
        seconds, self._at = now - self._at, now
        before, self._before = self._before, {member: _work(member) for member in members}
        steps = {member: work.since(before.get(member, _Work())) for member, work in self._before.items()}
        self.filing = False
        if any(
            step.written and (heartbeats_count or step.filed or not writes_include_sockets(member.pid))
            for member, step in steps.items()
        ):
            steady, self._wrote_at = now - self._wrote_at < _HEARTBEAT_PAUSE, now
            self.filing = steady and any(step.filed for member, step in steps.items() if member in before)
            if steady or heartbeats_count:
                return True
        return any(
            step.cpu > max(_IDLE_CPU_SHARE * seconds, _CLOCK_TICKS)
            or max(step.read, step.written) > _IDLE_BYTE_RATE * max(seconds, 1)
            for step in steps.values()
        )

    @staticmethod
    def paused(members: Sequence[psutil.Process], pid: int) -> bool:
        """Whether someone has suspended the job, or holds one of its processes in a debugger."""
        for member in members:
            with suppress(psutil.Error, OSError):
                status = member.status()
                if status == psutil.STATUS_TRACING_STOP or (member.pid, status) == (
                    pid,
                    psutil.STATUS_STOPPED,
                ):
                    return True
        return False


def _work(process: psutil.Process) -> _Work:
    cpu = 0.0
    # macOS counts no I/O, and another user's process shows none.
    with suppress(psutil.Error, OSError, AttributeError, ValueError):
        cpu = sum(process.cpu_times()[:4])  # its own time and that of its finished children
        io = getattr(process, "io_counters")()  # noqa: B009
        # Windows counts what goes through a socket as neither read nor written.
        read = getattr(io, "read_chars", io.read_bytes) + getattr(io, "other_bytes", 0)
        # Linux's write_bytes counts a page once, however often it is added to.
        filed = io.write_bytes + file_offsets(process.pid)
        return _Work(cpu, read, getattr(io, "write_chars", io.write_bytes), filed)
    return _Work(cpu)
