"""Reads an attempt's output as it comes, in bounded memory.

Output is skimmed for a few literals. After a line that holds one, every line is read until the job
is clearly at work again.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from launcher.diagnosis.catalogue import Signature, Strength
from launcher.diagnosis.chatter import Tone, tone
from launcher.diagnosis.findings import UNEXPLAINED, Findings, Hit, Moment
from launcher.diagnosis.kinds import Kind
from launcher.diagnosis.lines import Splitter, clean, excerpt, windows, without_rank
from launcher.diagnosis.tracebacks import LANDMARKS, Part, TracebackReader

if TYPE_CHECKING:
    from launcher.diagnosis.matcher import Matcher

_SLICE = 1 << 17
_ATTENTION = 30


class Scanner:
    """Not thread-safe. How a stream is cut into chunks never changes the findings."""

    def __init__(self, signatures: Sequence[Signature]) -> None:
        self._signatures = signatures
        self._splitters: dict[int, Splitter] = defaultdict(Splitter)
        self._tracebacks: dict[int, TracebackReader] = defaultdict(TracebackReader)
        self._hits: dict[str, Hit] = {}
        self._now = Moment()
        self._attention = 0
        self.suspicion: Hit | None = None
        self.first_fatal: Hit | None = None
        self.cpu_fallback: Hit | None = None

    def feed(self, chunk: bytes, stream: int = 0) -> None:
        for start in range(0, len(chunk), _SLICE):
            if block := self._splitters[stream].complete(chunk[start : start + _SLICE]):
                self._scan(block, stream)

    def finish(self) -> Findings:
        for stream in list(self._splitters):
            self.feed(b"\n", stream)
        return Findings(tuple(sorted(self._hits.values(), key=lambda hit: hit.at.hits)), self._now)

    @cached_property
    def _matcher(self) -> "Matcher":
        from launcher.diagnosis.matcher import Matcher

        return Matcher(self._signatures, LANDMARKS)

    def _scan(self, block: bytes, stream: int) -> None:
        candidates = set(self._matcher.candidates(block))
        if not candidates and not self._attention:
            return
        for number, line in enumerate(block.split(b"\n")):
            if self._attention or number in candidates:
                for window in windows(line):
                    self._read(clean(window).rstrip(), stream)

    def _read(self, line: str, stream: int) -> None:
        body = without_rank(line)
        if not body.strip():
            return
        reader = self._tracebacks[stream]
        part = reader.read(body)
        if part is Part.FRAME:
            self._attention = _ATTENTION
            return
        line = " ".join(line.split())
        match = self._matcher.match(line)
        if match is None and part is Part.EXCEPTION and not reader.aside:
            match = UNEXPLAINED, 0
        now = self._now
        if match:
            signature, position = match
            self._attention = _ATTENTION
            self._now = Moment(now.hits + 1, now.ordinary, now.progress)
            strength = signature.strength
            if strength.fatal and re.search(r"\wWarning: ", line[:position]):
                strength = Strength.WARNING
            hit = Hit(
                excerpt(line, position), signature, strength, now, part is Part.EXCEPTION, reader.chained
            )
            self._hits[signature.name] = hit
            if strength.fatal and signature is not UNEXPLAINED and signature.kind is not Kind.NONE:
                self.suspicion = hit
                if signature.kind.retryable:
                    self.first_fatal = self.first_fatal or hit
        elif self._attention and (heard := tone(body)) is not Tone.ERROR_TEXT:
            self._now = Moment(now.hits, now.ordinary + 1, now.progress + (heard is Tone.PROGRESS))
            self.suspicion = None
            self._attention -= 1
