"""Carries a job's output to the log, the scanner and our own streams."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter

from launcher.diagnosis.scanner import Scanner
from launcher.run.attempt.folding import DumpFilter
from launcher.run.attempt.log import Log
from launcher.system import Channels
from launcher.system.console import Console
from launcher.system.outlet import Outlet

# A progress bar comes a few bytes at a time, and scanning costs much the same for few as for many.
_SCAN_AT = 2**14
_TAIL = 2**12


class Relay:
    def __init__(self, console: Console, stdout: Outlet, log: Log, scanner: Callable[[], Scanner]) -> None:
        self.bytes = 0
        self.tail = b""  # the last bytes, in which a prompt or a progress bar would be
        self.spoke_at = 0.0
        self.held_up = False  # a slow reader or disk is why nothing comes
        self.ended = False
        self._scanner = Scanner(())  # until there is output, so the job does not wait for the catalogue
        self._new_scanner: Callable[[], Scanner] | None = scanner
        self._pending: list[tuple[int, bytes]] = []
        self._scanned = 0
        self._lock = threading.Lock()  # over the scanner and what it has yet to see
        self._console, self._log = console, log
        self._outlets = list(dict.fromkeys([stdout, console.stderr]))
        self._channels = Channels([outlet.descriptor for outlet in self._outlets])

    @property
    def outputs(self) -> tuple[int, int]:
        """The job's stdout and stderr."""
        return self._channels.writers[0], self._channels.writers[-1]

    def start(self, on_end: Callable[[], None]) -> None:
        self._channels.hand_over()
        threading.Thread(target=self._carry, args=(on_end,), daemon=True).start()

    def resize(self) -> None:
        self._channels.resize()

    @contextmanager
    def scanner(self) -> Iterator[Scanner]:
        """The scanner, once it has seen all the output so far."""
        with self._lock:
            self._scan()
            yield self._scanner

    def _carry(self, on_end: Callable[[], None]) -> None:
        filters = {stream: DumpFilter() for stream, outlet in enumerate(self._outlets) if outlet.is_terminal}
        for stream, chunk in self._channels.read():
            self.held_up = True
            self.bytes += len(chunk)
            self.tail, self.spoke_at = (self.tail + chunk[-_TAIL:])[-_TAIL:], time.time()
            self._log.write(chunk)
            if shown := filters[stream].fold(chunk) if stream in filters else chunk:
                self._outlets[stream].relay(shown)
            with self._lock:
                self._pending.append((stream, chunk))
                if self.bytes - self._scanned >= _SCAN_AT:
                    self._scan()
            self.held_up = False
        for stream, each in filters.items():
            if each.held:
                self._outlets[stream].relay(each.held)
        self._log.close()
        self.ended = True
        on_end()

    def _scan(self) -> None:
        pending, self._pending = self._pending, []
        self._scanned = self.bytes
        try:
            if pending and self._new_scanner:
                self._scanner, self._new_scanner = self._new_scanner(), None
            for stream, run in groupby(pending, key=itemgetter(0)):
                self._scanner.feed(b"".join(chunk for _, chunk in run), stream)
        except Exception as error:  # if the relay died, the job would block on a full pipe
            self._console.warn(f"Some output could not be scanned for failures: {error!r}", "scan")
