"""Our own standard streams. A console takes text, and all else takes bytes."""

import codecs
import ctypes
import errno
import msvcrt
import os
import stat
from contextlib import suppress
from ctypes.wintypes import DWORD

from launcher.system.windows import api

# Unlike PYTHONUTF8, it leaves alone how the job reads and writes its files.
UNICODE_OUTPUT = {"PYTHONIOENCODING": "utf-8:surrogateescape"}
_ESCAPE_CODES = 0x1 | 0x4  # PROCESSED_OUTPUT, VIRTUAL_TERMINAL_PROCESSING
_unfinished: dict[int, bytes] = {}  # for each console, the start of a character whose rest is to come


def is_terminal(descriptor: int) -> bool:
    """`os.isatty` is true of NUL as well."""
    return _mode(descriptor) is not None


def prepare_terminal() -> None:
    """A console prints colour codes as they are, until it is told to obey them."""
    for descriptor in (1, 2):
        if (mode := _mode(descriptor)) is not None:
            with suppress(OSError):
                api.set_console_mode(msvcrt.get_osfhandle(descriptor), mode | _ESCAPE_CODES)


def same_destination(first: int, second: int) -> bool:
    if is_terminal(first) and is_terminal(second):
        return True
    with suppress(OSError):
        if os.fstat(first).st_ino:  # every pipe has the same identity, zero
            return os.path.sameopenfile(first, second)
        return api.same_object(msvcrt.get_osfhandle(first), msvcrt.get_osfhandle(second))
    return False


def is_broken_pipe(error: BaseException) -> bool:
    """Writing to a pipe that nobody reads is reported as an invalid argument."""
    unexplained = isinstance(error, OSError) and error.errno == errno.EINVAL and not error.filename
    return isinstance(error, BrokenPipeError) or (unexplained and stat.S_ISFIFO(os.fstat(1).st_mode))


def write(descriptor: int, data: memoryview) -> int:
    if not is_terminal(descriptor):
        msvcrt.setmode(descriptor, os.O_BINARY)  # or every LF would gain a CR
        return os.write(descriptor, data)
    text, _unfinished[descriptor] = _decode(_unfinished.get(descriptor, b"") + data)
    rest, written = text.encode("utf-16-le"), DWORD()
    while rest:
        api.write_console(msvcrt.get_osfhandle(descriptor), rest, len(rest) // 2, ctypes.byref(written), None)
        rest = rest[2 * max(written.value, 1) :]
    return len(data)


def _decode(data: bytes) -> tuple[str, bytes]:
    """The text, and the bytes left over. A line that is not UTF-8 is read as the console itself would."""
    texts, used, line = [], 0, b""
    for line in data.splitlines(keepends=True):
        try:
            text, used = codecs.utf_8_decode(line, "strict", False)
        except UnicodeDecodeError:
            text, used = codecs.code_page_decode(api.console_code_page(), line, "replace", False)
        texts.append(text)
    return "".join(texts), line[used:]


def _mode(descriptor: int) -> int | None:
    mode = DWORD()
    try:
        api.get_console_mode(msvcrt.get_osfhandle(descriptor), ctypes.byref(mode))
    except OSError:
        return None
    return mode.value
