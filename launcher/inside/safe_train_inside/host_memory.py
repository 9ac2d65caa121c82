"""How much of the host's memory may still be taken. Taking more would have the system kill the job."""

import contextlib
import os
import sys
from typing import Dict, Iterator, Tuple

# What is left for the job's own needs and for other programs.
_RESERVED_SHARE, _RESERVED_MOST = 0.1, 8 << 30
_FILES = {  # for each kind of control group: its limit, its use, and the part of that which is only a cache
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def spare(root: str = "/") -> int:
    left = (free - min(int(total * _RESERVED_SHARE), _RESERVED_MOST) for free, total in _limits(root))
    return min(left, default=0)


def _limits(root: str) -> Iterator[Tuple[int, int]]:
    """Free and total bytes: of the machine, and of each limit that Slurm or a container has set."""
    if sys.platform == "win32":
        import ctypes

        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, which begins with its own size
        if ctypes.windll.kernel32.GlobalMemoryStatusEx(status):
            yield status[2], status[1]
    with contextlib.suppress(OSError, KeyError):
        machine = _table(os.path.join(root, "proc/meminfo"))
        yield machine["MemAvailable:"] * 1024, machine["MemTotal:"] * 1024
    for kind, folder in control_groups(root):
        limit, use, cache = _FILES[kind]
        with contextlib.suppress(OSError, ValueError, KeyError):  # no limit here
            total, used = (int(_text(os.path.join(folder, name))) for name in (limit, use))
            yield total - used + _table(os.path.join(folder, "memory.stat"))[cache], total


def control_groups(root: str = "/") -> Iterator[Tuple[str, str]]:
    """The kind and the folder of each that counts this process's memory, the innermost first."""
    with contextlib.suppress(OSError, ValueError):
        for line in _text(os.path.join(root, "proc/self/cgroup")).splitlines():
            _, controllers, path = line.split(":", 2)
            names = path.split("/")
            for kind in _FILES.keys() & controllers.split(","):
                for depth in range(len(names), 0, -1):
                    yield kind, os.path.join(root, "sys/fs/cgroup", kind, *names[:depth])


def _text(path: str) -> str:
    with open(path, encoding="utf-8") as file:
        return file.read()


def _table(path: str) -> Dict[str, int]:
    return {words[0]: int(words[1]) for words in map(str.split, _text(path).splitlines())}
