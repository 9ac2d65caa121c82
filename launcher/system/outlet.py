"""One of our output streams, written from a thread so that a blocked reader cannot block supervision."""

import threading
import time
from collections import deque
from collections.abc import Callable

from launcher.system import Channels, is_terminal

_BACKLOG = 2**20
_SMALL = 2**12
_TERMINAL_WRITE = 1024  # small, so that a slow terminal is seen to move
STALL_SECONDS = 5


class Outlet:
    """A pipe or file gets every byte. A terminal that takes nothing for a while misses some."""

    def __init__(self, descriptor: int, on_trouble: Callable[[str], None]) -> None:
        self.descriptor = descriptor
        self.is_terminal = is_terminal(descriptor)
        self.mid_line = False
        self.before_write: Callable[[int], None] = lambda _: None  # is told how many bytes come
        self._on_trouble = on_trouble
        self._chunks: deque[bytes] = deque()
        self._size = 0
        self._moved_at = 0.0
        self._changed = threading.Condition()
        self._writing = threading.Lock()
        threading.Thread(target=self._pump, daemon=True).start()

    def relay(self, chunk: bytes) -> None:
        """Waits while the reader is behind, which slows the job as it would bare."""
        # The thread lets a large write overlap the scan. For a small one it would only cost a wake-up.
        if len(chunk) < _SMALL and not self.is_terminal and not self._chunks:
            self.mid_line = not chunk.endswith(b"\n")
            return self._write(chunk)
        with self._changed:
            while self._size >= _BACKLOG and not self._stalled():
                self._changed.wait(0.5)
            if self._size < _BACKLOG:
                return self.put(chunk)
        return self._on_trouble("The terminal stopped taking output and missed some. The log has it.")

    def put(self, chunk: bytes) -> None:
        """Never waits."""
        with self._changed:
            if not self._chunks:
                self._moved_at = time.monotonic()
            self._chunks.append(chunk)
            self._size += len(chunk)
            self.mid_line = not chunk.endswith(b"\n")
            self._changed.notify_all()

    def flush(self, seconds: float) -> bool:
        """Whether there is nothing more to wait for."""
        with self._changed:
            return self._changed.wait_for(lambda: not self._chunks or self._stalled(), seconds)

    def _stalled(self) -> bool:
        return self.is_terminal and time.monotonic() - self._moved_at > STALL_SECONDS

    def _pump(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._chunks)
                chunk = self._chunks[0]
            self._write(chunk)
            with self._changed:
                self._size -= len(self._chunks.popleft())
                self._changed.notify_all()

    def _write(self, chunk: bytes) -> None:
        rest = memoryview(chunk)
        try:
            with self._writing:
                self.before_write(len(chunk))
                while rest:
                    piece = rest[:_TERMINAL_WRITE] if self.is_terminal else rest
                    rest = rest[Channels.deliver(self.descriptor, piece) :]
                    self._moved_at = time.monotonic()
        except OSError as error:
            # Later chunks are tried all the same: a full disk may clear.
            self._on_trouble(f"Output cannot be written ({error.strerror}). The job goes on; see its log.")
