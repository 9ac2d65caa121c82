"""The pipes that a job writes to."""

import _winapi
import msvcrt
import os
import queue
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress

from launcher.system.windows.streams import write

_CHUNK = 2**18


class Channels:
    """One for each destination."""

    def __init__(self, destinations: Sequence[int]) -> None:
        ends = [_open() for _ in destinations]
        self._readers = [reader for reader, _ in ends]
        self.writers = [writer for _, writer in ends]
        # Short, so that a slow destination slows the job.
        self._chunks: queue.Queue[tuple[int, bytes]] = queue.Queue(2)

    def hand_over(self) -> None:
        """The job has its copies of the writing ends. Ours would keep the streams from ending."""
        for writer in self.writers:
            os.close(writer)

    def read(self) -> Iterator[tuple[int, bytes]]:
        """Each chunk with its stream's number, until all have ended. Windows cannot select on pipes."""
        for stream in range(left := len(self._readers)):
            threading.Thread(target=self._collect, args=(stream,), daemon=True).start()
        while left:
            stream, chunk = self._chunks.get()
            if chunk:
                yield stream, chunk
            else:
                left -= 1

    def _collect(self, stream: int) -> None:
        reader = self._readers[stream]
        with suppress(OSError):  # which is how a pipe ends
            while True:
                # After a write of no bytes, `os.read` would report the end of the stream.
                if chunk := _winapi.ReadFile(reader, _CHUNK)[0]:
                    self._chunks.put((stream, chunk))
        _winapi.CloseHandle(reader)
        self._chunks.put((stream, b""))

    def resize(self) -> None:
        """A pipe has no size."""

    @staticmethod
    def deliver(destination: int, data: memoryview) -> int:
        """One blocking write."""
        return write(destination, data)


def _open() -> tuple[int, int]:
    """A handle to read from, and a descriptor to write to."""
    reader, writer = _winapi.CreatePipe(None, _CHUNK)
    return reader, msvcrt.open_osfhandle(writer, os.O_WRONLY | os.O_NOINHERIT)
