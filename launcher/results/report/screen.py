"""A log on its way to a terminal, which it must not steer."""

import codecs
import re

from launcher.results.report.words import visible

_STYLE_OR_MOVE = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_UNFINISHED = re.compile(r"\x1b(\[[0-9;?]{0,40})?\Z")
# Progress bars redraw their own line with these.
_REDRAW = re.compile(r"([\r\b]+)")


class Screen:
    """Drops colours and cursor moves, and spells out other control characters."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    def text(self, block: bytes) -> str:
        text = self._held + self._decoder.decode(block)
        unfinished = _UNFINISHED.search(text)
        text, self._held = (text[: unfinished.start()], unfinished[0]) if unfinished else (text, "")
        parts = _REDRAW.split(_STYLE_OR_MOVE.sub("", text))
        return "".join(part if index % 2 else visible(part) for index, part in enumerate(parts))
