"""Carries a job's output to the log, the scanner and our own streams."""

import threading
from collections.abc import Callable, Sequence

from launcher.attempt.log import Log
from launcher.diagnosis.catalogue import Signature
from launcher.diagnosis.findings import Findings
from launcher.diagnosis.scanner import Scanner
from launcher.output.console import Console
from launcher.output.outlet import Outlet
from launcher.system import Channels


class Relay:
    def __init__(
        self, console: Console, stdout: Outlet, log: Log, signatures: Callable[[], Sequence[Signature]]
    ) -> None:
        self.bytes = 0
        self.tail = b""  # the last few bytes, in which a prompt would be
        self.held_up = False  # a slow reader or disk is why nothing comes
        self.ended = False
        self.scanner = Scanner(())  # until there is output, so the job does not wait for the catalogue
        self._signatures: Callable[[], Sequence[Signature]] | None = signatures
        self.lock = threading.Lock()  # over the scanner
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

    def finish(self) -> Findings:
        with self.lock:
            return self.scanner.finish()

    def _carry(self, on_end: Callable[[], None]) -> None:
        for stream, chunk in self._channels.read():
            self.held_up = True
            self.bytes += len(chunk)
            self.tail = (self.tail + chunk[-64:])[-64:]
            self._log.write(chunk)
            self._outlets[stream].relay(chunk)
            self._scan(chunk, stream)
            self.held_up = False
        self._log.close()
        self.ended = True
        on_end()

    def _scan(self, chunk: bytes, stream: int) -> None:
        try:
            with self.lock:
                if self._signatures:
                    self.scanner, self._signatures = Scanner(self._signatures()), None
                self.scanner.feed(chunk, stream)
        except Exception as error:  # if this thread died, the job would block on a full pipe
            self._console.warn(f"Some output could not be scanned for failures: {error!r}", "scan")
