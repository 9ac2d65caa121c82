"""What /proc tells of processes. A system without one gets the neutral answers."""

import os
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from launcher.inside.safe_train_inside.host_memory import control_groups


def inherited_environment() -> dict[str, str]:
    """The environment as it was given to us: in the C locale, Python adds LC_CTYPE to its own."""
    env = dict(os.environ)
    with suppress(OSError):
        given = re.search(rb"(?:^|\0)LC_CTYPE=([^\0]*)", Path("/proc/self/environ").read_bytes())
        env.pop("LC_CTYPE", None)
        if given:
            env["LC_CTYPE"] = os.fsdecode(given[1])
    return env


@cache
def pid_space() -> int:
    """Two processes mean the same by a process id only if they agree on this."""
    with suppress(OSError):
        return os.stat("/proc/self/ns/pid").st_ino
    return 0


def oom_kills() -> int | None:
    """How often the kernel has killed for memory, in our control group or else on the machine."""
    groups = [
        Path(folder, "memory.oom_control" if kind else "memory.events") for kind, folder in control_groups()
    ]
    for counter in [*groups, Path("/proc/vmstat")]:
        with suppress(OSError):
            if found := re.search(rb"^oom_kill (\d+)", counter.read_bytes(), re.MULTILINE):
                return int(found[1])
    return 0 if sys.platform == "win32" else None  # Windows refuses memory, and never kills for it


def file_offsets(pid: int) -> int:
    """The positions in its open files, added up. Pipes and sockets have none."""
    total = 0
    for name in _descriptors(pid):  # psutil would stat each, which can hang on NFS
        with suppress(OSError, ValueError, IndexError):
            total += int(Path(f"/proc/{pid}/fdinfo/{name}").read_bytes().split()[1])
    return total


def writes_include_sockets(pid: int) -> bool:
    """Whether its count of written bytes may be talk on a socket."""
    for name in _descriptors(pid):
        with suppress(OSError):
            if int(name) > 2 and os.readlink(f"/proc/{pid}/fd/{name}").startswith("socket:"):
                return True
    return False


def _descriptors(pid: int) -> list[str]:
    with suppress(OSError):
        return os.listdir(f"/proc/{pid}/fd")
    return []
