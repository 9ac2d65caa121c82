"""JSON, with comments, trailing commas, single quotes and bare keys."""

import re

from launcher.settings.configs.formats.cursor import STRING, Cursor
from launcher.settings.configs.formats.literals import SWITCHES, literal
from launcher.settings.configs.tree import Node, Scalar, Table

_BLANK = re.compile(r"(?:\s|(?://|#)[^\r\n]*|/\*[\s\S]*?\*/)*")
_WORD = re.compile(r"[\w$.+-]+")


def parse(text: str) -> Node:
    cursor = Cursor(text, _BLANK)
    root = _value(cursor, 0)
    if not cursor.done:
        cursor.fail("the end of the file")
    return root


def spell(text: str, old: Scalar) -> str:
    return literal(text, old, {**SWITCHES, "null": "null"})


def _value(cursor: Cursor, depth: int) -> Node:
    cursor.count(depth)
    if cursor.sees("["):
        return cursor.items("[]", _value, depth)
    if not cursor.take("{"):
        return cursor.scalar(STRING) or cursor.scalar(_WORD) or cursor.fail("a value")
    pairs = {}  # the last of a repeated key wins
    for _ in cursor.until("}"):
        key = cursor.scalar(STRING) or cursor.scalar(_WORD) or cursor.fail("a key")
        cursor.expect(":")
        pairs[key.text] = _value(cursor, depth + 1)
    return Table(list(pairs.items()))
