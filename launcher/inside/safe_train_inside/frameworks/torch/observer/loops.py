"""Tells when a hand-written training is over: the job has left every loop that was around its steps."""

import dis
import sys
import threading
import traceback
from typing import Any, Dict, Iterable, Optional, Set, Tuple

_JUMPS = {*dis.hasjabs, *dis.hasjrel} - {dis.opmap.get("JUMP_BACKWARD_NO_INTERRUPT")}


class Loops:
    def __init__(self) -> None:
        self._lines: Dict[Any, Set[int]] = {}  # by code object
        self._surveyed: Set[Tuple[Any, int]] = set()
        self._thread: Optional[int] = None

    def learn(self) -> None:
        """It is called during a step. It keeps no frame, which would keep the job's tensors alive."""
        self._thread = threading.get_ident()
        for frame, _ in traceback.walk_stack(sys._getframe(1)):
            place = frame.f_code, frame.f_lasti
            if place not in self._surveyed:
                self._surveyed.add(place)
                lines = _loop_around(*place)
                if lines:
                    self._lines.setdefault(frame.f_code, set()).update(lines)

    def were_left(self, frames: Iterable[Tuple[Any, int]]) -> bool:
        if not self._lines or threading.get_ident() != self._thread:
            return False
        return not any(line in self._lines.get(frame.f_code, ()) for frame, line in frames)


def _loop_around(code: Any, offset: int) -> range:
    """The lines of the outermost loop. A loop is a jump back over the place."""
    jumps = [
        (step.argval, step.offset)
        for step in dis.get_instructions(code)
        if step.opcode in _JUMPS and step.argval <= step.offset
    ]
    first = last = offset
    found = False
    for _ in jumps:  # one loop may have several jumps back, which overlap
        for start, end in jumps:
            if start <= last and first <= end:
                first, last, found = min(first, start), max(last, end), True
    starts = [(at, line) for at, line in dis.findlinestarts(code) if line is not None and at <= last]
    lines = [line for at, line in starts if at > first] + [line for at, line in starts if at <= first][-1:]
    return range(min(lines), max(lines) + 1) if found and lines else range(0)
