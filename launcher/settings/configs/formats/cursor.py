"""The steps that the parsers of JSON, TOML, gin and protobuf text share."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NoReturn

from launcher.settings.configs.tree import Items, Node, Scalar, Unreadable, check_bounds

STRING = re.compile(r""""(?:[^"\\\r\n]|\\[\s\S])*"|'(?:[^'\\\r\n]|\\[\s\S])*'""")
HASH_COMMENTS = re.compile(r"(?:\s|#[^\r\n]*)*")


class Cursor:
    """Stands before the next token, past whatever `blank` matches."""

    def __init__(self, text: str, blank: re.Pattern[str]) -> None:
        self.text = text
        self.at = 0
        self.end = 0  # of the last token
        self._blank = blank
        self._count = 0
        self.move(0)

    @property
    def done(self) -> bool:
        return self.at >= len(self.text)

    def move(self, end: int) -> None:
        blank = self._blank.match(self.text, end)
        self.end, self.at = end, blank.end() if blank else end

    def sees(self, token: str) -> bool:
        return self.text.startswith(token, self.at)

    def take(self, token: str) -> bool:
        if found := self.sees(token):
            self.move(self.at + len(token))
        return found

    def expect(self, token: str) -> None:
        if not self.take(token):
            self.fail(f"`{token}`")

    def scalar(self, pattern: re.Pattern[str]) -> Scalar | None:
        found = pattern.match(self.text, self.at)
        if not found:
            return None
        self.move(found.end())
        token = found[0]
        quote = next((mark for mark in ('"""', "'''", '"', "'") if token.startswith(mark)), "")
        inner = token[len(quote) : len(token) - len(quote)]
        if quote == '"' and "\\" in inner:
            with suppress(ValueError):
                inner = json.loads(token)
        return Scalar(found.start(), found.end(), inner, quote)

    def until(self, closer: str) -> Iterator[None]:
        """Stops at each member of a bracket. Members are set apart by commas, and one may trail."""
        while not self.take(closer):
            yield
            if not self.take(",") and not self.sees(closer):
                self.fail(f"`,` or `{closer}`")

    def items(self, brackets: str, value: Callable[["Cursor", int], Node], depth: int) -> Items:
        start = self.at
        self.expect(brackets[0])
        items = [value(self, depth + 1) for _ in self.until(brackets[1])]
        return Items(start, self.end, items, brackets)

    def count(self, depth: int) -> None:
        self._count += 1
        check_bounds(depth, self._count, self.at)

    def fail(self, wanted: str) -> NoReturn:
        raise Unreadable(f"expected {wanted}", self.at)
