"""A process, told apart from any that has its id later or on another machine."""

import socket
from dataclasses import dataclass

import psutil

_SAME_MOMENT = 0.005


@dataclass(frozen=True)
class Owner:
    host: str
    pid: int
    # Linux counts a start from the boot, and the date moves when the clock is set. Windows does the reverse.
    started: float
    after_boot: float

    @classmethod
    def of(cls, pid: int) -> "Owner":
        started = psutil.Process(pid).create_time()
        return cls(socket.gethostname(), pid, started, started - psutil.boot_time())

    @property
    def is_here(self) -> bool:
        return self.host == socket.gethostname()

    def is_alive(self) -> bool:
        """Only for one that `is_here`."""
        try:
            now = Owner.of(self.pid)
            drift = min(abs(now.started - self.started), abs(now.after_boot - self.after_boot))
            return drift < _SAME_MOMENT and psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE
        except (psutil.Error, ValueError, OverflowError):
            return False
