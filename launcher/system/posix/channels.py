"""The pipes or terminals that a job writes to."""

import fcntl
import os
import select
import selectors
import sys
import termios
from collections.abc import Iterator, Sequence
from contextlib import suppress

_CHUNK = 2**18
# On macOS neither kqueue nor poll can be trusted with a terminal.
_Selector = selectors.SelectSelector if sys.platform == "darwin" else selectors.DefaultSelector


class Channels:
    """One for each destination: a terminal if that is one, so colours and progress bars behave as bare."""

    def __init__(self, destinations: Sequence[int]) -> None:
        self._destinations = destinations
        self._buffer = memoryview(bytearray(_CHUNK))  # os.read would map this much for every few bytes
        ends = [_open(destination) for destination in destinations]
        self._readers = {stream: reader for stream, (reader, _) in enumerate(ends)}
        self.writers = [writer for _, writer in ends]
        self._selector = _Selector()
        for stream, reader in self._readers.items():
            self._selector.register(reader, selectors.EVENT_READ, stream)
        self.resize()

    def hand_over(self) -> None:
        """The job has its copies of the writing ends. Ours would keep the streams from ending."""
        for writer in self.writers:
            os.close(writer)

    def read(self) -> Iterator[tuple[int, bytes]]:
        """Each chunk with its stream's number, until all have ended.

        The kernel lists streams in the order in which they became ready. Keeping to it is what
        tells progress before an error from progress after it.
        """
        with self._selector as selector:
            while self._readers:
                for stream, chunk in [(key.data, self._read(key.fd)) for key, _ in selector.select()]:
                    if chunk:
                        yield stream, chunk
                    else:
                        os.close(selector.unregister(self._readers.pop(stream)).fd)

    def _read(self, reader: int) -> bytes:
        try:
            return bytes(self._buffer[: os.readv(reader, [self._buffer])])
        except OSError:  # how a terminal ends on Linux
            return b""

    def resize(self) -> None:
        for stream, reader in list(self._readers.items()):
            with suppress(OSError):
                size = fcntl.ioctl(self._destinations[stream], termios.TIOCGWINSZ, bytes(8))
                fcntl.ioctl(reader, termios.TIOCSWINSZ, size)

    @staticmethod
    def deliver(destination: int, data: memoryview) -> int:
        """One blocking write, even if another process has made the shared descriptor non-blocking."""
        while True:
            try:
                return os.write(destination, data)
            except BlockingIOError:
                select.select([], [destination], [])


def _open(destination: int) -> tuple[int, int]:
    if os.isatty(destination):
        with suppress(OSError, termios.error):
            reader, writer = os.openpty()
            modes = termios.tcgetattr(writer)
            modes[1] &= ~termios.OPOST  # the real terminal turns LF into CRLF, once
            termios.tcsetattr(writer, termios.TCSANOW, modes)
            return reader, writer
    reader, writer = os.pipe()
    if sys.platform == "linux":
        with suppress(OSError):  # larger reads cost less for each byte
            fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, _CHUNK)
    return reader, writer
