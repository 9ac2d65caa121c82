"""The calls into Windows that the standard library does not offer."""

import ctypes
from ctypes import POINTER, c_void_p
from ctypes.wintypes import BOOL, DWORD, HANDLE, LONG, LPCWSTR, UINT
from typing import Any

ConsoleHandler = ctypes.WINFUNCTYPE(BOOL, DWORD)


def _checked(result: int | None, *_: object) -> Any:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


def _call(library: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> Any:
    """A call that raises OSError where Windows returns zero."""
    function: Any = library[name]
    function.restype, function.argtypes, function.errcheck = result, arguments, _checked
    return function


def _native(name: str, result: Any, *arguments: Any) -> Any:
    function = _ntdll[name]
    function.restype, function.argtypes = result, arguments
    return function


_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_security = ctypes.WinDLL("advapi32", use_last_error=True)
_ntdll = ctypes.WinDLL("ntdll")

close = _call(_kernel, "CloseHandle", BOOL, HANDLE)
open_process = _call(_kernel, "OpenProcess", HANDLE, DWORD, BOOL, DWORD)

create_job = _call(_kernel, "CreateJobObjectW", HANDLE, c_void_p, LPCWSTR)
set_job = _call(_kernel, "SetInformationJobObject", BOOL, HANDLE, DWORD, c_void_p, DWORD)
query_job = _call(_kernel, "QueryInformationJobObject", BOOL, HANDLE, DWORD, c_void_p, DWORD, c_void_p)
assign_to_job = _call(_kernel, "AssignProcessToJobObject", BOOL, HANDLE, HANDLE)
terminate_job = _call(_kernel, "TerminateJobObject", BOOL, HANDLE, UINT)

set_console_handler = _call(_kernel, "SetConsoleCtrlHandler", BOOL, ConsoleHandler, BOOL)
send_console_event = _call(_kernel, "GenerateConsoleCtrlEvent", BOOL, DWORD, DWORD)
get_console_mode = _call(_kernel, "GetConsoleMode", BOOL, HANDLE, POINTER(DWORD))
set_console_mode = _call(_kernel, "SetConsoleMode", BOOL, HANDLE, DWORD)
console_code_page = _call(_kernel, "GetConsoleOutputCP", UINT)
write_console = _call(_kernel, "WriteConsoleW", BOOL, HANDLE, c_void_p, DWORD, POINTER(DWORD), c_void_p)

create_semaphore = _call(_kernel, "CreateSemaphoreW", HANDLE, c_void_p, LONG, LONG, LPCWSTR)
open_semaphore = _call(_kernel, "OpenSemaphoreW", HANDLE, DWORD, BOOL, LPCWSTR)
parse_permissions = _call(
    _security,
    "ConvertStringSecurityDescriptorToSecurityDescriptorW",
    *(BOOL, LPCWSTR, DWORD, POINTER(c_void_p), c_void_p),
)

# Those that return a LONG give zero for success.
resume_process = _native("NtResumeProcess", LONG, HANDLE)
query_semaphore = _native("NtQuerySemaphore", LONG, HANDLE, DWORD, c_void_p, DWORD, c_void_p)
process_block = _native("RtlGetCurrentPeb", c_void_p)


def same_object(first: int, second: int) -> bool:
    try:
        return bool(_native("NtCompareObjects", LONG, HANDLE, HANDLE)(first, second) == 0)
    except AttributeError:  # before Windows 10
        return False
