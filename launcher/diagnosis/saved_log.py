"""Reads a saved log as UTF-8, undoing what Windows PowerShell does to redirected output."""

import codecs
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import BinaryIO

from launcher.encoding import encoding_of

_CHUNK = 1 << 16
# PowerShell wraps stderr one column short of its window, which is 80 or 120 wide unless it was resized.
_WIDTHS = (79, 119)
_PROGRAM = r"^(?:python[\w.]*|py|torchrun|accelerate|[\w.-]+\.exe) : "
# The error record that it makes of stderr's first line, and what it writes for a blank one.
_DECORATION = r"At (?:line|.*\.ps1):\d+ char:\d+|\+ | +\+ (?:CategoryInfo|FullyQualifiedErrorId) "
_BLANK = "System.Management.Automation.RemoteException"


def read_log(file: BinaryIO) -> Iterator[bytes]:
    """Yields the log in chunks of bounded size. Bytes that are not UTF-16 pass unchanged."""
    head = b""
    while len(head) < _CHUNK and (more := file.read(_CHUNK - len(head))):
        head += more
    chunks = chain([head], iter(partial(file.read, _CHUNK), b""))
    encoding = encoding_of(head)
    if not encoding.startswith("utf-16") and b"NativeCommandError" not in head:
        yield from filter(None, chunks)
        return
    unwrapper = _Unwrapper()
    for lines in _lines(codecs.iterdecode(chunks, encoding, "replace")):
        yield "".join(map(unwrapper.restore, lines)).encode()


def _lines(texts: Iterable[str]) -> Iterator[list[str]]:
    """Whole lines with their endings, a chunk's worth at a time. An endless line comes in pieces."""
    rest = ""
    for text in texts:
        *whole, rest = (rest + text).split("\n")
        lines = [line + "\n" for line in whole]
        if len(rest) > _CHUNK:
            lines.append(rest)
            rest = ""
        yield lines
    yield [rest]


class _Unwrapper:
    def __init__(self) -> None:
        self._in_record = False

    def restore(self, line: str) -> str:
        """The line as the job wrote it: without its ending if PowerShell broke it there."""
        text = line.rstrip("\r\n")
        if re.match(_DECORATION, text) and (self._in_record or text.startswith("At ")):
            self._in_record = "FullyQualifiedErrorId" not in text
            return "\n"
        if text == _BLANK:
            return "\n"
        self._in_record = self._in_record and text.startswith(" ")
        if self._in_record:
            return "\n"  # CategoryInfo repeats the line in part, and may itself be wrapped.
        # It breaks after a space, or else in the middle of a word that fills the line.
        at_space = text.endswith(" ") and not text.isspace() and "\r" not in text
        in_word = len(text) in _WIDTHS and " " not in text and any(map(str.isalpha, text))
        return re.sub(_PROGRAM, "", text if at_space or in_word else line)
