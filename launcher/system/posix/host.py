"""Facts about this machine and this process."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path


def state_folder() -> Path:
    home = Path(os.path.expanduser("~"))
    if sys.platform == "darwin":
        return home / "Library" / "Application Support" / "safe-train"
    return Path(os.environ.get("XDG_STATE_HOME") or home / ".local" / "state") / "safe-train"


def inherited_environment() -> dict[str, str]:
    """The environment as it was given to us: in the C locale, Python adds LC_CTYPE to its own."""
    env = dict(os.environ)
    with suppress(OSError):
        given = re.search(rb"(?:^|\0)LC_CTYPE=([^\0]*)", Path("/proc/self/environ").read_bytes())
        env.pop("LC_CTYPE", None)
        if given:
            env["LC_CTYPE"] = os.fsdecode(given[1])
    return env


def command_line(argv: Sequence[str], env: Mapping[str, str]) -> Sequence[str]:
    """What to give Popen, which here finds a program as a shell would."""
    return argv


def replace_file(draft: Path, path: Path) -> None:
    os.replace(draft, path)


@cache
def pid_space() -> int:
    """Two processes mean the same by a process id only if they agree on this."""
    with suppress(OSError):
        return os.stat("/proc/self/ns/pid").st_ino
    return 0


def oom_kills() -> int | None:
    """How often the kernel has killed for memory, in our control group or else on the machine."""
    counters = []
    with suppress(OSError, ValueError):
        for line in Path("/proc/self/cgroup").read_text(encoding="utf-8").splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers:
                counters.append(f"/sys/fs/cgroup{group}/memory.events")
            elif "memory" in controllers.split(","):
                counters.append(f"/sys/fs/cgroup/memory{group}/memory.oom_control")
    for counter in [*counters, "/proc/vmstat"]:
        with suppress(OSError):
            if found := re.search(rb"^oom_kill (\d+)", Path(counter).read_bytes(), re.MULTILINE):
                return int(found[1])
    return None
