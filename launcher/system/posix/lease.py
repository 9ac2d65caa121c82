"""Names that one process of the machine holds, and that the kernel frees when it dies.

Each is an abstract socket. With no file behind it there are no permissions to get wrong
between users, and no link that could turn taking a lease into a write elsewhere.
"""

import errno
import re
import socket
import struct
import sys
import threading
from contextlib import suppress
from functools import cache

_POSTED = re.compile(rb" @safe-train:(\S+)$", re.MULTILINE)
_held: set[socket.socket] = set()


class Post:
    """A line of ASCII, without spaces and of up to 96 characters, that every user can read."""

    def __init__(self, text: str) -> None:
        self._socket = None
        with suppress(OSError):
            self._socket = _bind(f"\0safe-train:{text}")

    @staticmethod
    def all() -> set[str]:
        found = set()
        # The kernel lists a page at a time, and may skip a line if another socket closes in between.
        for _ in range(2):
            with suppress(OSError), open("/proc/net/unix", "rb") as listing:
                found |= {text.decode("ascii", "replace") for text in _POSTED.findall(listing.read())}
        return found

    def release(self) -> None:
        if self._socket:
            _unbind(self._socket)


class Lease:
    def __init__(self, listener: socket.socket | None) -> None:
        self._listener = listener
        if listener:
            listener.listen(128)
            self._doorman = threading.Thread(target=_turn_away, args=(listener,), daemon=True)
            self._doorman.start()

    @classmethod
    def take(cls, name: str) -> "Lease | None":
        """None if it is held."""
        try:
            return cls(_bind(_address(name)))
        except OSError as error:
            # A sandbox that forbids sockets must not stop the training.
            return None if error.errno == errno.EADDRINUSE else cls(None)

    @staticmethod
    def holder(name: str) -> int | None:
        """The holder's process id: None if there is none, 0 if it cannot be seen."""
        if sys.platform != "linux":
            return None
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            try:
                probe.connect(_address(name))
            except BlockingIOError:  # the holder is suspended, and its backlog is full
                return 0
            except OSError:
                return None
            return int(struct.unpack("3i", probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0])

    def release(self) -> None:
        if self._listener:
            # Ends the blocked accept, which would keep the name taken.
            with suppress(OSError):
                self._listener.shutdown(socket.SHUT_RDWR)
            self._doorman.join(1)
            _unbind(self._listener)


def trust() -> int:
    """A descriptor that keeps all our names held for as long as any process has a copy of it.

    Their sockets lie in it as messages that nobody has read. So we can still give one up, or add one.
    """
    return _trust()[1].fileno()


@cache
def _trust() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)


def _renew_trust() -> None:
    with suppress(OSError):
        _trust()[1].recv(1, socket.MSG_DONTWAIT)  # which closes what the message held
    with suppress(OSError):
        if _held:
            socket.send_fds(_trust()[0], [b"."], [each.fileno() for each in _held])


def _bind(address: str) -> socket.socket | None:
    if sys.platform != "linux":  # macOS has no NVIDIA cards to share
        return None
    bound = socket.socket(socket.AF_UNIX)
    try:
        bound.bind(address)
    except OSError:
        bound.close()
        raise
    _held.add(bound)
    _renew_trust()
    return bound


def _unbind(bound: socket.socket) -> None:
    _held.discard(bound)
    _renew_trust()
    bound.close()


def _address(name: str) -> str:
    return f"\0safe-train/{name}"[:107]


def _turn_away(listener: socket.socket) -> None:
    """Keeps the backlog empty, so that others can always ask who holds the name."""
    with suppress(OSError):
        while True:
            listener.accept()[0].close()
