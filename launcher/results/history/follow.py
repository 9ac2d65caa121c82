"""Reads a run's logs, also while they are written."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from launcher.errors import UserError
from launcher.model.run import Attempt
from launcher.record.paths import RunPaths
from launcher.results.history.find import find_run
from launcher.results.history.records import Records
from launcher.run.attempt.log import CAP, KEPT, read_cut
from launcher.units import MIB

_LARGEST_WRITE = 2 * MIB
_LONGEST_CUT = 2
_PAUSE = 0.2


class LogReader:
    """Gives each byte of an attempt's output once, though a cut at the cap moves it within the file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._given = 0  # of the output, which is more than the file holds after a cut
        self._last_seen = (0, 0)  # the bytes left out, and the file's size
        self._known_cut = 0

    def read(self, growing: bool) -> bytes:
        """The next block; empty if there is none for now. Raises OSError."""
        # Opened anew each time, since only then does NFS show what another machine has written.
        with self._path.open("rb", buffering=0) as file:
            if self._given < KEPT:
                file.seek(self._given)
                block = file.read(min(MIB, KEPT - self._given))
                self._given += len(block)
                return block
            left_out, marker = cut = read_cut(file.fileno())
            if growing and not self._cut_is_done(left_out, os.fstat(file.fileno())):
                return b""
            if (missed := KEPT + left_out - self._given) > 0:
                self._given += missed
                return f"\n[safe-train: {missed:,} bytes of output are left out here]\n".encode()
            file.seek(self._given - left_out + marker)
            block = file.read(MIB)
            if read_cut(file.fileno()) != cut:
                return b""
        self._given += len(block)
        return block

    def _cut_is_done(self, left_out: int, status: os.stat_result) -> bool:
        """A cut writes its marker first, then moves the end up, and only then shortens the file."""
        resized = self._last_seen[0] == left_out and self._last_seen[1] != status.st_size
        self._last_seen = (left_out, status.st_size)
        if resized or status.st_size < CAP - _LARGEST_WRITE or time.time() - status.st_mtime > _LONGEST_CUT:
            self._known_cut = left_out
        return self._known_cut == left_out


def read_logs(
    records: Records, run_id: str, only: int | None, follow: bool
) -> Iterator[Attempt | bytes | OSError]:
    """Each attempt, and after it its output, or the error that hides it."""
    number = only or 1
    while True:
        run, _ = find_run(records, run_id)
        if number <= len(run.attempts):
            yield run.attempts[number - 1]
            try:
                yield from _output(records, run_id, number, follow)
            except OSError as error:
                yield error
            if only:
                return
            number += 1
        elif follow and run.status == "running":
            time.sleep(_PAUSE)
        elif only:
            made = f"Its last is attempt {len(run.attempts)}." if run.attempts else "It has made none."
            raise UserError(f"Run {run_id} has no attempt {only}. {made}")
        else:
            return


def _output(records: Records, run_id: str, number: int, follow: bool) -> Iterator[bytes]:
    reader = LogReader(RunPaths.of(run_id).log(number))
    while True:
        # Asked before reading, so that the last words of an attempt that ends meanwhile are not missed.
        attempts = find_run(records, run_id)[0].attempts
        growing = number == len(attempts) and not attempts[-1].ended
        try:
            while block := reader.read(growing):
                yield block
        except FileNotFoundError:
            if not growing:  # else it is about to be made
                raise
        if not (follow and growing):
            return
        time.sleep(_PAUSE)
