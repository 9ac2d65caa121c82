"""Reads a saved log as UTF-8, whatever wrote it."""

import codecs
from collections.abc import Iterator
from typing import BinaryIO

_CHUNK = 1 << 16


def read_log(file: BinaryIO) -> Iterator[bytes]:
    chunk = file.read(_CHUNK)
    utf16 = chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    decoder = codecs.getincrementaldecoder("utf-16")("replace")
    while chunk:
        yield decoder.decode(chunk).encode() if utf16 else chunk
        chunk = file.read(_CHUNK)
