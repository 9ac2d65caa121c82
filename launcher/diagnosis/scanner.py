"""Reads an attempt's output as it comes, in bounded memory.

Output is skimmed for literals. After a line that matters, every line is read until the job is clearly
at work again.
"""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property

from launcher.diagnosis.figures import MemoryReport, found_full, pool_size
from launcher.diagnosis.findings import LONG_RUN, UNEXPLAINED, Findings, Hit, Moment
from launcher.diagnosis.lines import Splitter, clean, excerpt, split_rank
from launcher.diagnosis.matcher import Matcher
from launcher.diagnosis.progress_lines import LineKind, kind_of_line, says_recovered, softened
from launcher.diagnosis.tracebacks import LANDMARKS, Part, Traceback, TracebackReader
from launcher.model.failure import Kind, Signature, Strength

# Small enough to stay in the processor's cache, and to bound what a chunk of short lines can allocate.
_SLICE = 1 << 16
# An error earns this much attention, and each later line uses some up. Allocator dumps are very long.
_ATTENTION = 60_000
_COST = {
    LineKind.ERROR_TEXT: 1,
    LineKind.ORDINARY: _ATTENTION // 300,
    LineKind.PROGRESS: _ATTENTION // LONG_RUN,
    LineKind.RECOVERY: _ATTENTION // LONG_RUN,
}
_PROGRESS = {LineKind.ORDINARY: 0, LineKind.PROGRESS: 1, LineKind.RECOVERY: LONG_RUN}
_MEMORY_KINDS = (Kind.GPU_OOM, Kind.HOST_OOM)


class _Stream:
    def __init__(self) -> None:
        self.splitter = Splitter()
        self.tracebacks = TracebackReader()
        # The unfinished line from before the last error, such as a progress bar. It is no sign of life.
        self.stale = b""
        self.last_line = b""


class Scanner:
    """Not thread-safe. How a stream is cut into chunks never changes the findings."""

    def __init__(self, signatures: Sequence[Signature], secrets: Sequence[str] = ()) -> None:
        self._signatures, self._secrets = signatures, secrets
        self._streams: dict[int, _Stream] = {}  # The one that was fed last comes last.
        self._hits: dict[tuple[str, bool, Strength], Hit] = {}
        self._now = Moment()
        self._attention = 0
        self._last_line = b""
        self._last_failure: Hit | None = None
        self._memory = MemoryReport()
        self._memory_at = Moment()
        self._pool: int | None = None
        self._all_cards_full: bool | None = None
        self._on_gpu = False
        self._suspicion: Hit | None = None
        self._first_fatal: Hit | None = None
        self._cpu_fallback: Hit | None = None

    def feed(self, chunk: bytes, stream: int = 0) -> None:
        source = self._streams.pop(stream) if stream in self._streams else _Stream()
        self._streams[stream] = source
        for start in range(0, len(chunk), _SLICE):
            if block := source.splitter.complete(chunk[start : start + _SLICE]):
                self._scan(block, source)

    def finish(self) -> Findings:
        """Ends any unfinished lines, and returns what all the output showed."""
        for stream in sorted(self._streams):
            self.feed(b"\n", stream)
        return Findings(
            hits=tuple(sorted(self._hits.values(), key=lambda hit: hit.at.hits)),
            end=self._now,
            last_line=excerpt(" ".join(clean(self._last_line).split()), self._secrets),
            figures=self._memory.figures(self._pool),
            looks_crowded=self._memory.suggests_crowding(self._pool, self._all_cards_full),
        )

    @property
    def suspicion(self) -> Hit | None:
        """A fatal line that no ordinary output has followed. Unfinished lines count, on both sides."""
        suspicion = self._suspicion
        for source in self._streams.values():
            partial = source.splitter.partial
            if partial != source.stale and partial:
                suspicion = self._peek(partial, suspicion)
            elif suspicion is not self._suspicion and suspicion:
                # The fatal line is unfinished, and this stream has spoken since.
                suspicion = self._peek(source.last_line, suspicion)
        return suspicion

    @property
    def first_fatal(self) -> Hit | None:
        """The first fatal line of a kind that is worth another attempt."""
        return self._first_fatal

    @property
    def cpu_fallback(self) -> Hit | None:
        """The framework's word that it will not use the GPU, unless any line has shown one in use."""
        return None if self._on_gpu else self._cpu_fallback

    @cached_property
    def _matcher(self) -> Matcher:
        """A job that prints nothing never pays for it."""
        return Matcher(self._signatures, LANDMARKS)

    def _peek(self, raw: bytes, suspicion: Hit | None) -> Hit | None:
        """What a line would make of a suspicion, without taking note of it."""
        if not (suspicion or self._matcher.candidates(raw)):
            return None
        rank, line = split_rank(clean(raw).rstrip())
        part = TracebackReader().read(line)
        if not line or part is Part.FRAME:
            return suspicion
        hit = self._identify(line, rank, Traceback() if part is Part.EXCEPTION else None)
        if hit and hit.alarming:
            return hit
        return suspicion if hit or kind_of_line(line) is LineKind.ERROR_TEXT else None

    def _scan(self, block: bytes, source: _Stream) -> None:
        if text := block.rstrip():
            self._last_line = source.last_line = text.rpartition(b"\n")[2].lstrip()
        candidates = self._matcher.candidates(block)
        if not candidates and not self._attention:
            return
        lines = block.split(b"\n")
        number = 0
        while number < len(lines):
            if not self._attention:
                following = bisect_left(candidates, number)
                if following == len(candidates):
                    return
                number = candidates[following]
            if lines[number]:
                self._read(lines[number], source)
            number += 1

    def _read(self, raw: bytes, source: _Stream) -> None:
        stale, source.stale = raw == source.stale, b""
        rank, line = split_rank(clean(raw).rstrip())
        if not line:
            return
        part = source.tracebacks.read(line)
        if part is Part.FRAME:
            self._attention = _ATTENTION
            return
        hit = self._identify(line, rank, source.tracebacks.ended if part is Part.EXCEPTION else None)
        if hit:
            self._note_hit(hit, " ".join(line.split()), source)
        elif self._attention and not stale:
            self._memory.read_other(" ".join(line.split()))
            self._note_line(LineKind.ERROR_TEXT if part is Part.EXCEPTION else kind_of_line(line))

    def _identify(self, line: str, rank: str, traceback: Traceback | None) -> Hit | None:
        text = " ".join(line.split())
        signature, position = self._matcher.match(text, rank, traceback.source if traceback else "") or (
            None,
            0,
        )
        if traceback and (
            signature is None or signature.kind is Kind.NONE or signature.strength is Strength.NOTICE
        ):
            signature = UNEXPLAINED
        if signature is None:
            return None
        strength = signature.strength
        if signature is UNEXPLAINED and traceback:
            # An error in the handler of a known failure, or in some thread, is not what stopped the job.
            handling = (
                traceback.chained and self._last_failure and self._last_failure.signature is not UNEXPLAINED
            )
            strength = Strength.ECHO if handling or traceback.aside else strength
        elif traceback and strength is Strength.WARNING and not signature.own:
            # What jobs survive as a log line, they do not survive as an exception.
            strength = Strength.SYMPTOM
        elif not traceback and not signature.own:
            strength = softened(strength, text, position)
        shown = excerpt(f"{rank} {text}".lstrip(), self._secrets, len(rank) + position)
        return Hit(shown, signature, strength, self._now, rank, traceback)

    def _note_hit(self, hit: Hit, text: str, source: _Stream) -> None:
        signature = hit.signature
        self._hits[signature.name, signature.own, hit.strength] = hit
        self._now = self._now._replace(hits=self._now.hits + 1)
        if signature.tells == "on-gpu":
            self._on_gpu, self._pool = True, pool_size(text) or self._pool
        elif signature.tells == "free-memory":
            self._all_cards_full = found_full(text) and self._all_cards_full is not False
        elif signature.tells == "no-gpu":
            self._cpu_fallback = self._cpu_fallback or hit
        if hit.strength is Strength.NOTICE or signature.kind is Kind.NONE:
            if self._attention and (signature.own or kind_of_line(text) is LineKind.PROGRESS):
                self._note_line(kind_of_line(text))
            return
        routine = signature.strength is Strength.WARNING and hit.strength is Strength.WARNING
        self._attention = max(self._attention, _COST[LineKind.PROGRESS] if routine else _ATTENTION)
        if hit.strength.fatal or (hit.traceback and signature is not UNEXPLAINED):
            self._last_failure = hit
        if hit.alarming:
            self._raise_alarm(hit, source)
        self._note_figures(hit, text)
        if hit.strength is Strength.WARNING and says_recovered(text):
            self._note_line(LineKind.RECOVERY)

    def _raise_alarm(self, hit: Hit, source: _Stream) -> None:
        self._suspicion = hit
        if hit.signature.kind.retryable:
            self._first_fatal = self._first_fatal or hit
        for other in self._streams.values():
            if other is not source:
                other.stale = other.splitter.partial

    def _note_figures(self, hit: Hit, text: str) -> None:
        if not hit.alarming or hit.signature.kind not in _MEMORY_KINDS:
            self._memory.read_other(text)
            return
        if hit.at.progress > self._memory_at.progress + 1:
            self._memory = MemoryReport()
        self._memory_at = hit.at
        self._memory.read_failure(text)

    def _note_line(self, heard: LineKind) -> None:
        hits, ordinary, progress = self._now
        self._attention = max(0, self._attention - _COST[heard])
        if heard is not LineKind.ERROR_TEXT:
            # A claim of recovery is no output of the work: the job may yet fall over.
            self._now = Moment(hits, ordinary + (heard is not LineKind.RECOVERY), progress + _PROGRESS[heard])
            self._suspicion = None
        if not self._attention:
            self._now = Moment(hits, ordinary + 1, progress + LONG_RUN)
            self._suspicion = None
            for source in self._streams.values():
                source.tracebacks = TracebackReader()
