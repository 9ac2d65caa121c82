"""The programs on a card: who they are, and whether they are ours."""

import os
from contextlib import suppress
from functools import cache

import psutil

from launcher.gpus.cards import Card, Holder
from launcher.units import format_size


def describe_process(pid: int) -> str:
    with suppress(psutil.Error, OSError, ValueError, OverflowError):
        process = psutil.Process(pid)
        return f"{process.name()} (pid {pid}, {process.username()})"
    return f"pid {pid}"  # a container sees the host's ids, and cannot look them up


def describe_holders(card: Card) -> list[str]:
    return [
        describe_process(holder.pid) + (f" with {format_size(holder.bytes)}" if holder.bytes else "")
        for holder in card.holders or ()
    ]


def descends_from(pid: int, ancestor: int) -> bool:
    with suppress(psutil.Error, ValueError, OverflowError):
        process: psutil.Process | None = psutil.Process(pid)
        while process and (process := process.parent()):
            if process.pid == ancestor:
                return True
    return False


@cache
def own_ancestors() -> frozenset[int]:
    with suppress(psutil.Error):
        return frozenset(parent.pid for parent in psutil.Process().parents())
    return frozenset()


def own_holders(card: Card) -> list[Holder]:
    """The processes of this launcher's job, as far as NVML can tell them from the rest."""
    return [holder for holder in card.holders or () if descends_from(holder.pid, os.getpid())]


def is_suspended(pid: int) -> bool:
    with suppress(psutil.Error, ValueError, OverflowError):
        return bool(psutil.Process(pid).status() == psutil.STATUS_STOPPED)
    return False
