"""What another process has open, as far as /proc tells. Unlike psutil's stat, it cannot hang on NFS."""

import os
from contextlib import suppress
from pathlib import Path


def file_offsets(pid: int) -> int:
    """The positions in its open files, added up. Pipes and sockets have none."""
    total = 0
    for name in _descriptors(pid):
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
