"""INI and darknet's cfg. A repeated section gives its keys several times."""

import re

from launcher.settings.configs.tree import Node, Scalar, Table, Unreadable, check_bounds, check_key

_LINE = re.compile(r"([ \t]*)([^\r\n]*)")
_SECTION = re.compile(r"\[([^\]]*)\]")
_PAIR = re.compile(r"([^=:]+)[=:][ \t]*")
_COMMENT = re.compile(r"[ \t][#;]|(?<=\d)#")
_QUOTED = re.compile(r"""(["'])([^"']*)\1""")


def parse(text: str) -> Node:
    root, prefix = Table(), ""
    last_indent: int | None = None  # of the key above, in this section
    for line in _LINE.finditer(text):
        indent, content = len(line[1]), line[2]
        if not content or content[0] in "#;":
            continue
        check_bounds(0, len(root.pairs), line.start())
        if last_indent is not None and indent > last_indent and not re.match(r"[\w.-]+ *=", content):
            # The value above goes on here, so no one span holds it.
            root.pairs[-1] = root.pairs[-1][0], None
        elif section := _SECTION.match(content):
            prefix, last_indent = f"{section[1].strip()}.", None
            check_key(prefix)
        elif pair := _PAIR.match(content):
            value = _value(content[pair.end() :], line.start(2) + pair.end())
            root.pairs.append((prefix + pair[1].strip(), value))
            last_indent = indent
    return root


def spell(text: str, old: Scalar) -> str:
    if not text.isprintable() or (old.quote and old.quote in text):
        raise Unreadable(f"an INI value cannot hold {text!r}", old.start)
    return f"{old.quote}{text}{old.quote}"


def _value(rest: str, start: int) -> Scalar:
    text = _COMMENT.split(rest, maxsplit=1)[0].rstrip()
    if quoted := _QUOTED.fullmatch(text):
        return Scalar(start, start + len(text), quoted[2], quoted[1])
    return Scalar(start, start + len(text), text)
