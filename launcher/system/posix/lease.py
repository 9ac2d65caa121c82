"""A name that one process of the machine holds, and that the kernel frees when it dies.

It is an abstract socket. With no file behind it there are no permissions to get wrong
between users, and no link that could turn taking a lease into a write elsewhere.
"""

import errno
import socket
import struct
import sys
import threading
from contextlib import suppress


class Lease:
    def __init__(self, listener: socket.socket | None) -> None:
        self._listener = listener
        self.descriptors = [listener.fileno()] if listener else []
        if listener:
            threading.Thread(target=_turn_away, args=(listener,), daemon=True).start()

    @classmethod
    def take(cls, name: str) -> "Lease | None":
        """None if it is held."""
        if sys.platform != "linux":  # macOS has no NVIDIA cards to share
            return cls(None)
        listener = socket.socket(socket.AF_UNIX)
        try:
            listener.bind(_address(name))
            listener.listen(128)
        except OSError as error:
            listener.close()
            # A sandbox that forbids sockets must not stop the training.
            return None if error.errno == errno.EADDRINUSE else cls(None)
        return cls(listener)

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
            self._listener.close()


def _address(name: str) -> str:
    return f"\0safe-train/{name}"[:107]


def _turn_away(listener: socket.socket) -> None:
    """Keeps the backlog empty, so that others can always ask who holds the name."""
    with suppress(OSError):
        while True:
            listener.accept()[0].close()
