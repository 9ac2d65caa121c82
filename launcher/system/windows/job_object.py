"""A set of processes that none of their descendants can leave, and that dies with its owner."""

import ctypes
from ctypes import c_size_t, c_uint64
from ctypes.wintypes import DWORD

from launcher.system.windows import api

_PROCESS_IDS, _EXTENDED_LIMITS = 3, 9
_KILL_ON_CLOSE = 0x2000
_NO_CRASH_DIALOG = 0x400  # which would hold the card until someone clicks it
_ADOPT_AND_RESUME = 0x0100 | 0x0001 | 0x0800  # SET_QUOTA, TERMINATE, SUSPEND_RESUME
_MOST_PROCESSES = 16384


class _BasicLimits(ctypes.Structure):
    _fields_ = (
        ("times", c_uint64 * 2),
        ("flags", DWORD),
        ("working_set", c_size_t * 2),
        ("processes", DWORD),
        ("affinity", c_size_t),
        ("classes", DWORD * 2),
    )


class _Limits(ctypes.Structure):
    _fields_ = (("basic", _BasicLimits), ("io", c_uint64 * 6), ("memory", c_size_t * 4))


class _ProcessIds(ctypes.Structure):
    _fields_ = (("assigned", DWORD), ("listed", DWORD), ("ids", c_size_t * _MOST_PROCESSES))


class JobObject:
    """Its only handle cannot be inherited, so the kernel ends the members however the launcher dies."""

    def __init__(self) -> None:
        self._handle: int | None = api.create_job(None, None)
        limits = _Limits()
        limits.basic.flags = _KILL_ON_CLOSE | _NO_CRASH_DIALOG
        api.set_job(self._handle, _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits))

    def adopt(self, pid: int) -> None:
        """Takes in a process that was started suspended, and lets it run."""
        process = api.open_process(_ADOPT_AND_RESUME, False, pid)
        try:
            api.assign_to_job(self._handle, process)
            if status := api.resume_process(process):
                raise OSError(0, f"Windows would not resume it: 0x{status & 0xFFFF_FFFF:08X}")
        finally:
            api.close(process)

    def pids(self) -> list[int]:
        if not self._handle:  # to Windows, no handle means the job object that we ourselves are in
            return []
        found = _ProcessIds()
        api.query_job(self._handle, _PROCESS_IDS, ctypes.byref(found), ctypes.sizeof(found), None)
        return sorted(found.ids[: found.listed])

    def kill(self, exit_code: int) -> None:
        api.terminate_job(self._handle, exit_code)

    def close(self) -> None:
        handle, self._handle = self._handle, None
        if handle:
            api.close(handle)
