"""Passes a pipe on to one attempt after another, each time from its beginning. It needs Linux.

The job may share the pipe with what comes after it, as in `cat list | while read ...`.
So a byte is taken out of the pipe only once the job has read it.
"""

import fcntl
import os
import select
import sys
import termios
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_PAGE = 4096
_BLOCK = 2**16
_SHARED_AT_MOST = 2**20  # a job that has read this much is reading it all
_SET_SIZE = 1031  # F_SETPIPE_SZ
_NONBLOCK = 2  # SPLICE_F_NONBLOCK


def bytes_waiting(descriptor: int) -> int:
    with suppress(OSError):
        return int.from_bytes(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)), sys.byteorder)
    return 0


class _Stopped(Exception):
    pass


class Replay:
    def __init__(self, limit: int) -> None:
        self.taken = 0
        self._limit, self._kept = limit, bytearray()
        self._source = os.dup(0)
        self._lent = 0  # bytes that the job has been offered, and that are still in the source

    @contextmanager
    def as_input(self) -> Iterator[None]:
        """Makes it our standard input, which the job inherits."""
        inlet, self._outlet = os.pipe()
        self._stop, stop = os.pipe()
        os.set_blocking(self._outlet, False)
        self._resize(_PAGE)  # so that it has room again only when it is empty
        os.dup2(inlet, 0)
        feeder = threading.Thread(target=self._feed, daemon=True)
        feeder.start()
        try:
            yield
        finally:
            os.close(stop)
            feeder.join(1)
            self._settle(unread=bytes_waiting(inlet))
            os.dup2(self._source, 0)
            os.close(inlet)
            os.close(self._stop)

    def _feed(self) -> None:
        with suppress(_Stopped, OSError):
            self._send(bytes(self._kept))
            while True:
                self._wait(self._source, select.POLLIN)
                if self.taken < _SHARED_AT_MOST and (ahead := _peek(self._source)):
                    self._send(ahead)
                    self._lent = len(ahead)
                    self._wait(self._outlet, select.POLLOUT)
                    self._settle(unread=0)
                elif block := self._take(_BLOCK):
                    self._resize(_BLOCK)
                    self._send(block)
                else:
                    break
        os.close(self._outlet)

    def _send(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            self._wait(self._outlet, select.POLLOUT)
            rest = rest[os.write(self._outlet, rest) :]

    def _settle(self, unread: int) -> None:
        read, self._lent = self._lent - unread, 0
        if read > 0:
            self._take(min(read, bytes_waiting(self._source)))

    def _take(self, count: int) -> bytes:
        data = os.read(self._source, count)
        self.taken += len(data)
        if self.taken <= self._limit:
            self._kept += data
        else:
            self._kept.clear()
        return data

    def _wait(self, descriptor: int, event: int) -> None:
        poll = select.poll()
        poll.register(descriptor, event)
        poll.register(self._stop, select.POLLIN)
        if self._stop in dict(poll.poll()):
            raise _Stopped

    def _resize(self, size: int) -> None:
        with suppress(OSError):
            fcntl.fcntl(self._outlet, _SET_SIZE, size)


def _peek(pipe: int) -> bytes:
    """What lies next in it, without taking it out. Nothing at its end, or if the system refuses."""
    inlet, outlet = os.pipe()
    try:
        import ctypes

        count = ctypes.CDLL(None).tee(pipe, outlet, _PAGE, _NONBLOCK)
        return os.read(inlet, count) if count > 0 else b""
    except ImportError:  # a Python built without libffi
        return b""
    finally:
        os.close(inlet)
        os.close(outlet)
