"""A name that one process of the machine holds, and that the kernel frees when it dies.

It is a semaphore that nobody waits on, whose count is its holder's process id. Any user in any
session may create one without a privilege, and it can be read while its holder is suspended.
"""

import ctypes
import os
from contextlib import suppress
from ctypes.wintypes import BOOL, DWORD, LONG
from functools import cache
from pathlib import Path

import psutil

from launcher.system.windows import api

_QUERY = 0x1
_EVERYONE_MAY_QUERY = f"D:(A;;{_QUERY:#x};;;WD)"
_ALREADY_EXISTS = 183
_FOLDER = Path(os.environ.get("PROGRAMDATA", "C:\\ProgramData")) / "safe-train-cards"


class _Security(ctypes.Structure):
    _fields_ = (("size", DWORD), ("descriptor", ctypes.c_void_p), ("inherited", BOOL))


class Lease:
    def __init__(self, handle: int | None) -> None:
        self._handle = handle

    @classmethod
    def take(cls, name: str) -> "Lease | None":
        """None if it is held."""
        try:
            security = ctypes.byref(_security())
            ctypes.set_last_error(0)
            handle = api.create_semaphore(security, os.getpid(), os.getpid(), _address(name))
        except OSError:
            # A sandbox that forbids global names must not stop the training.
            return cls(None) if _is_forbidden() else None
        if ctypes.get_last_error() == _ALREADY_EXISTS:
            api.close(handle)
            return None
        return cls(handle)

    @staticmethod
    def holder(name: str) -> int | None:
        """The holder's process id: None if there is none, 0 if it cannot be seen."""
        try:
            handle = api.open_semaphore(_QUERY, False, _address(name))
        except PermissionError:
            return None if _is_forbidden() else 0
        except OSError:
            return None
        counts = (LONG * 2)()
        api.query_semaphore(handle, 0, counts, ctypes.sizeof(counts), None)
        api.close(handle)
        return int(counts[1])

    def release(self) -> None:
        handle, self._handle = self._handle, None
        if handle:
            api.close(handle)


def _address(name: str) -> str:
    return "Global\\safe-train/" + name.replace("\\", "/")


@cache
def _security() -> _Security:
    descriptor = ctypes.c_void_p()
    api.parse_permissions(_EVERYONE_MAY_QUERY, 1, ctypes.byref(descriptor), None)
    return _Security(ctypes.sizeof(_Security), descriptor, False)


def _is_forbidden() -> bool:
    """Windows gives the same refusal for a name that is held, so this tries one that is not."""
    try:
        api.close(api.create_semaphore(ctypes.byref(_security()), 1, 1, _address(os.urandom(8).hex())))
    except OSError:
        return True
    return False


class Post:
    """A line that every user can read: the name of a file that Windows deletes as it is closed."""

    def __init__(self, text: str) -> None:
        self._descriptor = None
        with suppress(OSError):
            _FOLDER.mkdir(exist_ok=True)
            self._descriptor = os.open(_FOLDER / f"{text}.post", os.O_CREAT | os.O_WRONLY | os.O_TEMPORARY)

    @staticmethod
    def all() -> set[str]:
        found = set()
        for path in _FOLDER.glob("*.post"):
            with suppress(OSError):
                if path.stat().st_mtime >= psutil.boot_time():  # a power cut leaves its files behind
                    found.add(path.stem)
        return found

    def release(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)
