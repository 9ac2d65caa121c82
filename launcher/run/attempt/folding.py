"""Folds an allocator's dump and its repeated warnings to one line, for a terminal."""

import re

_NOISE = re.compile(
    rb"(?:[IWE]\d{4}|20\d\d-\d\d-\d\d) [^\]\n]{0,150}(?:bfc_allocator\.cc:\d+\]|\.cc:\d+\] "
    rb"(?:failed to allocate .*from device"
    rb"|(?:OP_REQUIRES failed|Local rendezvous) .*(?i:resource.exhausted)))"
)
_NATIVE_LOG = re.compile(rb"[IWE]\d{4} |20[-\d :.]+: [IWE] ")
# How the lines begin that belong to the one before them.
_SEQUELS = (
    *(b"Limit: ", b"InUse: ", b"MaxInUse: ", b"NumAllocs: ", b"MaxAllocSize: ", b"LargestFreeBlock: "),
    *(b"Reserved: ", b"PeakReserved: ", b"PeakAllocated: ", b"Current allocation summary", b"\n", b"\r\n"),
    *(b"If the cause is memory frag", b"If this is caused by memory frag", b"=== Source", b"tensorflow/"),
)
_CLUE = re.compile(rb"bfc_allocator|failed to allocate|OP_REQUIRES")
_NOTE = b"safe-train: The allocator's report on its memory is left out here. The log has it.\n"
_LONGEST_HELD = 200


class DumpFilter:
    def __init__(self) -> None:
        self._folding = self._noted = False
        self.held = b""  # the start of a line that may yet prove to be noise
        self._dropping = False  # the rest of this line

    def fold(self, chunk: bytes) -> bytes:
        """Outside a dump only a native log's line is held back, so prompts and progress bars stay live."""
        chunk, self.held = self.held + chunk, b""
        if not (self._folding or _CLUE.search(chunk) or _NATIVE_LOG.match(chunk, chunk.rfind(b"\n") + 1)):
            return chunk
        lines = chunk.splitlines(keepends=True)
        shown = []
        for line in lines:
            is_whole = line.endswith(b"\n")
            if self._dropping or _NOISE.match(line) or (self._folding and line.startswith(_SEQUELS)):
                shown += [_NOTE] * (not self._noted)
                self._folding = self._noted = True
                self._dropping = not line.endswith((b"\n", b"\r"))
            elif line is lines[-1] and not is_whole and self._may_begin_noise(line):
                self.held = line
            else:
                self._folding = False
                shown.append(line)
        return b"".join(shown)

    def _may_begin_noise(self, line: bytes) -> bool:
        in_dump = re.match(rb"[IWE2](\d|$)", line) or any(each.startswith(line) for each in _SEQUELS)
        return len(line) < _LONGEST_HELD and bool(in_dump if self._folding else _NATIVE_LOG.match(line))
