"""Carries a job's output to the log, the scanner and our own streams."""

import threading
from collections.abc import Callable

from launcher.attempt.log import Log
from launcher.diagnosis.findings import Findings
from launcher.diagnosis.scanner import Scanner
from launcher.output.console import Console
from launcher.output.outlet import Outlet
from launcher.system import Channel


class Relay:
    def __init__(self, console: Console, log: Log, scanner: Scanner, wake: Callable[[], None]) -> None:
        self.bytes = 0
        self.tail = b""  # the last few bytes, in which a prompt would be
        self.scanner = scanner
        self.lock = threading.Lock()  # over the log and the scanner
        self._console, self._log, self._wake = console, log, wake
        self._outlets = list(dict.fromkeys([console.stdout, console.stderr]))
        self._channels = [Channel(outlet.descriptor) for outlet in self._outlets]
        self._open = set(range(len(self._channels)))
        self._delivering: set[int] = set()

    @property
    def outputs(self) -> tuple[int, int]:
        """The job's stdout and stderr."""
        return self._channels[0].writer, self._channels[-1].writer

    @property
    def held_up(self) -> bool:
        """Whether a slow reader is why nothing comes."""
        return bool(self._delivering)

    @property
    def ended(self) -> bool:
        return not self._open

    def start(self) -> None:
        for stream, (channel, outlet) in enumerate(zip(self._channels, self._outlets, strict=True)):
            channel.hand_over()
            threading.Thread(target=self._carry, args=(stream, channel, outlet), daemon=True).start()

    def resize(self) -> None:
        for stream in list(self._open):
            self._channels[stream].resize()

    def finish(self) -> Findings:
        with self.lock:
            self._log.close()
            return self.scanner.finish()

    def _carry(self, stream: int, channel: Channel, outlet: Outlet) -> None:
        while chunk := channel.read():
            self._delivering.add(stream)
            with self.lock:
                self.bytes += len(chunk)
                self.tail = (self.tail + chunk[-64:])[-64:]
                self._log.write(chunk)
                self._scan(chunk, stream)
            outlet.relay(chunk)
            self._delivering.discard(stream)
        self._open.discard(stream)
        channel.close()
        self._wake()

    def _scan(self, chunk: bytes, stream: int) -> None:
        try:
            self.scanner.feed(chunk, stream)
        except Exception as error:  # if this thread died, the job would block on a full pipe
            self._console.warn(f"Some output could not be scanned for failures: {error!r}", "scan")
