"""Follows Python's tracebacks through one stream: what is quoted source, and what was raised."""

import re
from dataclasses import dataclass
from enum import Enum

_BUILT_IN = "Value Key Type Index Runtime Attribute Name Import NotFound OS IO Assertion Argument Syntax"
# Lines that hold one of these start the reading. A bare "error" would stop at every `mean_squared_error`.
LANDMARKS = (
    "Traceback (most recent call last)",
    'File "',
    "Exception ignored",
    "Exception in thread",
    "Error in atexit",
    "the above exception",
    "Exception:",
    "KeyboardInterrupt",
    *(f"{name}Error:" for name in _BUILT_IN.split()),
)

_FRAME = r'[\s|]*File "([^"]*)", line \d+,?(?: in (\S+))?'
_EXCEPTION = r"(?:[\w<>]+\.)*(?:[A-Z]\w*)?(?:Error|Exception|Interrupt)(?::|$| \(see above)"
_ANY_NAME = r"[A-Za-z_][\w.<>]*(?::|$)"
_ASIDE = r"Exception ignored|Exception in thread|Error in atexit|Original stack trace|Caused by op"
_SOURCE = r"\s*(?:raise \w|except[ :]|assert |(?:el)?if .*:$|(?:print|warnings\.warn|logg\w+\.\w+)\(|-+> ?\d+ |│ [❱ ] +\d+ )"
_KERAS_FILE = r"keras[/\\].*(?:train(?:er|ing)\w*|traceback_utils)\.py"
_KERAS_CALL = r"\.(?:fit|evaluate|predict)(?:_generator)?\("
_KERAS_FUNCTION = r"(?:fit|evaluate|predict)(?:_generator|_loop)?$"


class Part(Enum):
    OUTSIDE = "not a part of a traceback"
    FRAME = "a header, a frame or quoted source"
    EXCEPTION = "the line that names what was raised"


@dataclass
class TracebackReader:
    """After an EXCEPTION line, the fields describe the traceback that it ended."""

    chained: bool = False  # It was raised while the one before was being handled.
    aside: bool = False  # It came from a thread or a destructor, so it did not end the program.
    in_keras: bool | None = None
    _open: bool = False
    _ended: bool = False
    _frame_indent: int | None = None
    _calls_keras: bool = False

    def read(self, line: str) -> Part:
        if self._ended:
            self.reset()
        indent = len(line) - len(line.lstrip(" |"))
        frame_indent, self._frame_indent = self._frame_indent, None
        if frame := re.match(_FRAME, line):
            self._open, self._frame_indent = True, indent
            self._note_frame(frame[1], frame[2] or "")
        elif self._is_exception(line, indent):
            self._ended = True
            return Part.EXCEPTION
        elif (frame_indent is not None and indent > frame_indent) or re.match(_SOURCE, line):
            self._frame_indent = frame_indent
            self._calls_keras = self._calls_keras or bool(re.search(_KERAS_CALL, line))
        elif line.endswith(("(most recent call last):", "(most recent call last)")):
            self._open, self.in_keras, self._calls_keras = True, None, False
        elif "the above exception" in line:
            self.chained = True
        elif re.match(_ASIDE, line):
            self.aside = True
        else:
            self._open = self._open and indent > 0
            return Part.OUTSIDE
        return Part.FRAME

    def reset(self) -> None:
        self.chained = self.aside = self._open = self._ended = self._calls_keras = False
        self.in_keras = self._frame_indent = None

    def _is_exception(self, line: str, indent: int) -> bool:
        if self._open and not indent and re.match(_ANY_NAME, line):
            return not re.match(r"(?:WARNING|INFO|ERROR|Node|wandb)\b", line)
        return bool(re.match(_EXCEPTION, line[indent:])) and not line[indent:].startswith("Error")

    def _note_frame(self, path: str, function: str) -> None:
        # Keras hides its frames behind `error_handler`, so the caller's line has to tell.
        entered = self._calls_keras or bool(re.match(_KERAS_FUNCTION, function))
        self.in_keras = bool(self.in_keras or (entered and re.search(_KERAS_FILE, path)))
