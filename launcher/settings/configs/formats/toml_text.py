"""TOML. The tables of an array are keyed by their index."""

import re

from launcher.settings.configs.formats.cursor import HASH_COMMENTS, Cursor
from launcher.settings.configs.formats.literals import SWITCHES, literal
from launcher.settings.configs.tree import Node, Scalar, Table, check_key

_STRING = re.compile(
    r'''"""(?:[^\\]|\\[\s\S])*?"{3,5}|"(?!"")(?:[^"\\\r\n]|\\.)*"|'{3}[\s\S]*?'{3,5}|'(?!'')[^'\r\n]*\''''
)
_KEY = re.compile(r"[\w-]+")
_WORD = re.compile(r"\d{4}-\d\d-\d\d \d[\w.:+-]+|[\w.:+-]+")


def parse(text: str) -> Node:
    cursor, root, prefix = Cursor(text, HASH_COMMENTS), Table(), ""
    lengths: dict[str, int] = {}  # of the arrays of tables so far
    while not cursor.done:
        if cursor.sees("["):
            prefix = _header(cursor, lengths)
        else:
            key, value = _pair(cursor, 0)
            root.pairs.append((prefix + key, value))
    return root


def spell(text: str, old: Scalar) -> str:
    return literal(text, old, SWITCHES)


def _header(cursor: Cursor, lengths: dict[str, int]) -> str:
    is_array = cursor.take("[[")
    if not is_array:
        cursor.expect("[")
    names, prefix = _names(cursor), ""
    cursor.expect("]]" if is_array else "]")
    for number, name in enumerate(names, 1):
        prefix += f"{name}."
        if is_array and number == len(names):
            lengths[prefix] = lengths.get(prefix, 0) + 1
        if prefix in lengths:
            prefix += f"{lengths[prefix] - 1}."
    check_key(prefix)
    return prefix


def _names(cursor: Cursor) -> list[str]:
    names: list[str] = []
    while not names or cursor.take("."):
        cursor.count(len(names))
        names.append((cursor.scalar(_STRING) or cursor.scalar(_KEY) or cursor.fail("a key")).text)
    return names


def _pair(cursor: Cursor, depth: int) -> tuple[str, Node]:
    key = ".".join(_names(cursor))
    cursor.expect("=")
    return key, _value(cursor, depth + 1)


def _value(cursor: Cursor, depth: int) -> Node:
    cursor.count(depth)
    if cursor.sees("["):
        return cursor.items("[]", _value, depth)
    if cursor.take("{"):
        return Table([_pair(cursor, depth) for _ in cursor.until("}")])
    return cursor.scalar(_STRING) or cursor.scalar(_WORD) or cursor.fail("a value")
