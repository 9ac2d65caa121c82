"""Protobuf's text format. A repeated field gives its key several times."""

import re

from launcher.settings.configs.formats.cursor import HASH_COMMENTS, STRING, Cursor
from launcher.settings.configs.formats.literals import SWITCHES, literal
from launcher.settings.configs.tree import Node, Scalar, Table

_NAME = re.compile(r"\w+|\[[\w./ ]+\]")
_WORD = re.compile(r"[\w.+-]+")
_ENUM = re.compile(r"[A-Za-z_]\w*", re.ASCII)


def parse(text: str) -> Node:
    return _message(Cursor(text, HASH_COMMENTS), "", 0)


def spell(text: str, old: Scalar) -> str:
    if not old.quote and _ENUM.fullmatch(text) and text.lower() not in SWITCHES:
        return text
    return literal(text, old, SWITCHES)


def _message(cursor: Cursor, closer: str, depth: int) -> Table:
    table = Table()
    while not (cursor.take(closer) if closer else cursor.done):
        name = cursor.scalar(_NAME) or cursor.fail("a field's name")
        if not cursor.take(":") and not any(map(cursor.sees, "{<[")):
            cursor.fail("`:` or `{`")
        table.pairs.append((name.text, _value(cursor, depth + 1)))
        _ = cursor.take(",") or cursor.take(";")
    return table


def _value(cursor: Cursor, depth: int) -> Node:
    cursor.count(depth)
    if cursor.sees("["):
        return cursor.items("[]", _value, depth)
    for opener, closer in ("{}", "<>"):
        if cursor.take(opener):
            return _message(cursor, closer, depth)
    parts = list(iter(lambda: cursor.scalar(STRING), None))  # strings side by side are one
    if parts:
        return Scalar(parts[0].start, parts[-1].end, "".join(part.text for part in parts), parts[0].quote)
    return cursor.scalar(_WORD) or cursor.fail("a value")
