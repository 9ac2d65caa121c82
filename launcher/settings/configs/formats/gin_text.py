"""gin: `scope/function.parameter = value`, macros, blocks of parameters and includes."""

import re

from launcher.settings.configs.formats.cursor import STRING, Cursor
from launcher.settings.configs.formats.literals import PYTHON_WORDS, literal
from launcher.settings.configs.tree import Node, Scalar, Table, check_key

_BLANK = re.compile(r"(?:[\s\\]|#[^\r\n]*)*")
_IMPORT = re.compile(r"(?:import|from)[ \t]+\w[^\r\n]*")
_NAME = re.compile(r"[\w./-]+")
_WORD = re.compile(r"[@%][\w./-]+(?:\( *\))?|[\w.+-]+")
_LONG_STRING = re.compile(r"""("{3}|'{3})(?:[^\\]|\\[\s\S])*?\1""")
_STRING_PREFIX = re.compile(r"""[rRbBuU]{1,2}(?=["'])""")


def parse(text: str) -> Node:
    cursor, root, block = Cursor(text, _BLANK), Table(), ""
    while not cursor.done:
        if cursor.scalar(_IMPORT):
            continue
        if not cursor.at or text[cursor.at - 1] not in " \t":
            block = ""
        name = (cursor.scalar(_NAME) or cursor.fail("a name")).text
        check_key(name)
        if cursor.take(":"):
            block = f"{name}."
        elif cursor.take("="):
            root.pairs.append((block + name, _value(cursor, 0)))
        elif name == "include":
            root.pairs.append((name, _value(cursor, 0)))
        else:
            cursor.fail("`=`")
    return root


def spell(text: str, old: Scalar) -> str:
    if not old.quote and text.startswith(("@", "%")) and _WORD.fullmatch(text):
        return text
    return literal(text, old, PYTHON_WORDS)


def _value(cursor: Cursor, depth: int) -> Node:
    cursor.count(depth)
    for brackets in ("[]", "()"):
        if cursor.sees(brackets[0]):
            return cursor.items(brackets, _value, depth)
    if cursor.take("{"):
        return Table([_pair(cursor, depth + 1) for _ in cursor.until("}")])
    start = cursor.at
    cursor.scalar(_STRING_PREFIX)
    parts = list(iter(lambda: cursor.scalar(_LONG_STRING) or cursor.scalar(STRING), None))
    if parts:
        return Scalar(start, parts[-1].end, "".join(part.text for part in parts), parts[0].quote)
    return cursor.scalar(_WORD) or cursor.fail("a value")


def _pair(cursor: Cursor, depth: int) -> tuple[str, Node]:
    key = _value(cursor, depth)
    cursor.expect(":")
    value = _value(cursor, depth)
    return (key.text, value) if isinstance(key, Scalar) else ("", None)
