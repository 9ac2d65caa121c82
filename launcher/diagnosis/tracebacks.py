"""Follows Python's tracebacks through one stream: what is quoted source, and what was raised."""

import re
from enum import Enum
from typing import NamedTuple

_COMMON = "Value Key Type Index Runtime Attribute Name Import NotFound OS Assertion Argument Syntax Division"
# Lines that hold one of these start the reading. A bare "error" would stop at every `mean_squared_error`.
LANDMARKS = (
    "Traceback (most recent call last)",
    '.py", line',
    "Exception ignored",
    "Exception in thread",
    "Error in atexit",
    "the above exception",
    "Exception:",
    "errors_impl",
    *(f"{name}Error:" for name in _COMMON.split()),
)

_HEADER = r"Traceback \(most recent call last\)(?::| ─.*)?$"
_FRAME = r'[ |>]*File "([^"]*)", line \d+,?(?: in (\S+))?[ *]*$'
_EXCEPTION = r"(?:[\w<>]+\.)*(?:[A-Z_]\w*(?:Error|Interrupt)|\w*Exception)(?::|$| \(see above)"
_ANY_NAME = r"(?!WARNING|INFO|ERROR|wandb)[A-Za-z_][\w.<>]*(?::|$)"
_CHAIN = ("During handling of the above exception", "The above exception was the direct cause")
_ASIDE = r"Exception ignored (?:in|on|while)|Exception in thread|Error in atexit"
# Source that has lost its frame, or that IPython or Rich quotes.
_SOURCE = (
    r" *(?:raise \w|except\b.*:$|assert |(?:el)?if .*:$|(?:print|warnings\.warn|logg\w+\.\w+)\("
    r"|-+> *\d+ |│ [❱ ] *\d+ )"
)
_NUMBERED_SOURCE = r" +\d+ "
# A stack may end without an exception. The indented output after it is not all source.
_MOST_QUOTED = 8
_KERAS_FILE = r"keras[/\\].*(?:train(?:er|ing)\w*|traceback_utils)\.py"
_KERAS_STEP = r"(?:fit|evaluate|predict)(?:_generator|_loop)?"


class Part(Enum):
    OUTSIDE = "not a part of a traceback"
    FRAME = "a header, a frame or quoted source"
    EXCEPTION = "the line that names what was raised"


class Traceback(NamedTuple):
    chained: bool = False  # It was raised while the one before was being handled.
    aside: bool = False  # It came from a thread or a destructor, so it did not end the program.
    from_top: bool = False  # It starts at the program's first frame, as an uncaught one does.
    in_keras: bool | None = None  # None if it shows no frames.
    source: str = ""  # The code that its last frame quotes.

    @property
    def has_frames(self) -> bool:
        return self.in_keras is not None


class TracebackReader:
    def __init__(self) -> None:
        self.ended = Traceback()  # The one whose EXCEPTION line was read last.
        self._current = Traceback()
        self._open = False
        self._numbered = False
        self._quoted = 0
        self._frame_indent: int | None = None

    def read(self, line: str) -> Part:
        """Takes each non-blank line, without its rank label."""
        indent = len(line) - len(line.lstrip(" |"))
        above, self._frame_indent = self._frame_indent, None
        if frame := re.match(_FRAME, line):
            self._frame_indent, self._quoted = indent, 0
            self._note_frame(frame[1], frame[2] or "")
        elif re.match(_EXCEPTION, line[indent:]) or (self._open and above and re.match(_ANY_NAME, line)):
            self.ended, self._current, self._open = self._current, Traceback(), False
            return Part.EXCEPTION
        elif (above is not None and indent > above + 1) or self._looks_like_source(line):
            self._quoted += 1
            self._frame_indent = above if self._quoted < _MOST_QUOTED else None
            if self._quoted < _MOST_QUOTED:
                self._current = self._current._replace(source=self._current.source + line)
        elif "Traceback" in line and re.search(_HEADER, line):
            self._open = True
            self._numbered = line.endswith(")")  # IPython's header
            if not self._current.chained:
                self._current = Traceback(aside=self._current.aside)
        elif line.startswith(_CHAIN, indent):
            self._current = self.ended._replace(chained=True, in_keras=self.ended.in_keras or None, source="")
        elif re.search(_ASIDE, line) and "Error: " not in line:
            self._current = Traceback(aside=True)
        else:
            return Part.OUTSIDE
        return Part.FRAME

    def _looks_like_source(self, line: str) -> bool:
        numbered = self._open and self._numbered and re.match(_NUMBERED_SOURCE, line)
        return bool(numbered or re.match(_SOURCE, line))

    def _note_frame(self, path: str, function: str) -> None:
        # Keras hides its own frames behind `error_handler`, so the caller's source line has to tell.
        entered = re.search(rf"\.{_KERAS_STEP}\(", self._current.source) or re.fullmatch(
            _KERAS_STEP, function
        )
        in_keras = bool(self._current.in_keras or (entered and re.search(_KERAS_FILE, path)))
        first = self._open and self._current.in_keras is None
        from_top = self._current.from_top or (first and function in ("<module>", "_run_module_as_main"))
        self._current = self._current._replace(in_keras=in_keras, from_top=from_top, source="")
