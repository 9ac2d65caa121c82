"""The pipe or terminal that a job writes to."""

import fcntl
import os
import select
import termios
from contextlib import suppress

_CHUNK = 2**20


class Channel:
    """A terminal if the destination is one, so that colours and progress bars behave as they do bare."""

    def __init__(self, destination: int) -> None:
        self._destination = destination
        self._reader, self.writer = self._open()
        self.resize()

    def _open(self) -> tuple[int, int]:
        if os.isatty(self._destination):
            with suppress(OSError, termios.error):
                reader, writer = os.openpty()
                modes = termios.tcgetattr(writer)
                modes[1] &= ~termios.OPOST  # the real terminal turns LF into CRLF, once
                termios.tcsetattr(writer, termios.TCSANOW, modes)
                return reader, writer
        return os.pipe()

    def read(self) -> bytes:
        """Empty at the end."""
        try:
            return os.read(self._reader, _CHUNK)
        except OSError:  # how a terminal ends on Linux
            return b""

    def resize(self) -> None:
        with suppress(OSError):
            size = fcntl.ioctl(self._destination, termios.TIOCGWINSZ, bytes(8))
            fcntl.ioctl(self._reader, termios.TIOCSWINSZ, size)

    def hand_over(self) -> None:
        """The job has its copy of the writing end. Ours would keep the stream from ending."""
        os.close(self.writer)

    def close(self) -> None:
        os.close(self._reader)

    @staticmethod
    def deliver(destination: int, data: memoryview) -> int:
        """One blocking write, even if another process has made the shared descriptor non-blocking."""
        while True:
            try:
                return os.write(destination, data)
            except BlockingIOError:
                select.select([], [destination], [])
