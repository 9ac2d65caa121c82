"""What TensorFlow and JAX share in `unified_memory`: how far the host's memory lets the pool grow."""

import os
import sys
from typing import Iterator, Optional

from .. import events
from ..protocol import Applied, Declined, JobConfig, Offer

NAME = "unified_memory"
# The job has yet to load its data, and others need memory too.
_HOST_SHARE = 0.5
_LEAST_TIMES = 1.1
# For each version of cgroups: where it is mounted, its limit, its use, and the cache that it can drop.
_GROUPS = {
    "": ("", "memory.max", "memory.current", "inactive_file"),
    "memory": ("/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


class Paging:
    def __init__(self, job_config: JobConfig) -> None:
        self._orders = job_config
        # A fraction leaves cuDNN the room that it was seen to need, and paging would take that away.
        self._asked = 0 if "memory_fraction" in job_config.settings else job_config.settings.get(NAME, 0)
        self.is_wanted = bool(job_config.card_mib and (job_config.watch or self._asked))
        self._most: Optional[float] = None
        self._said = ""

    def times(self, refusal: str = "") -> float:
        """How many times the card's memory the pool is to be, or 0. It tells the launcher the same."""
        if self._most is None:
            cards = len(os.environ.get("CUDA_VISIBLE_DEVICES", "").split(","))
            self._most = 1 + _HOST_SHARE * host_room() / (cards * self._orders.card_mib * 2**20)
        if sys.platform != "linux" or "microsoft" in os.uname().release.lower():
            refusal = "the driver pages only on Linux, and not under WSL"
        elif self._most < _LEAST_TIMES:
            refusal = "the host has too little free memory"
        times = 0 if refusal else min(self._asked, int(self._most * 100) / 100)
        if self._said != f"{times} {refusal}":
            self._said = f"{times} {refusal}"
            events.send(Offer(remedy=NAME, refusal=refusal))
            if times:
                say = f"The job could use {times:g} times the card's memory, by slow paging to the host."
                events.send(Applied(remedy=NAME, value=times, say=say))
            elif self._asked:
                events.send(Declined(remedy=NAME, text=refusal))
        return times


def host_room(root: str = "") -> int:
    """Free bytes, within the limit of a container or a Slurm job. 0 if unknown."""
    available = _entry(f"{root}/proc/meminfo", "MemAvailable:") * 1024
    return max(min([available, *_group_rooms(root)]), 0)


def _group_rooms(root: str) -> Iterator[int]:
    for line in _text(f"{root}/proc/self/cgroup").splitlines():
        _, controller, path = line.split(":", 2)
        if controller in _GROUPS:
            mount, limit, used, cache = _GROUPS[controller]
            parts = path.rstrip("/").split("/")
            for depth in range(1, len(parts) + 1):  # a limit may stand on any group above
                folder = f"{root}/sys/fs/cgroup{mount}{'/'.join(parts[:depth])}"
                most = _text(f"{folder}/{limit}")
                if most.isdecimal():
                    held = int(_text(f"{folder}/{used}") or 0) - _entry(f"{folder}/memory.stat", cache)
                    yield int(most) - held


def _entry(path: str, name: str) -> int:
    words = _text(path).split()
    return int(words[words.index(name) + 1]) if name in words else 0


def _text(path: str) -> str:
    try:
        with open(path) as file:
            return file.read().strip()
    except OSError:
        return ""
