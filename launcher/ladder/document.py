"""YAML as a tree that knows its lines.

Scalars stay text until their key says what they are, so YAML's own guesses never apply:
`08`, `1e-1` and `"16"` are numbers where a number belongs, and `no` is text where text does.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import NoReturn

import yaml

from launcher.errors import UserError, did_you_mean
from launcher.settings.yaml_tree import Refused, Written, documents

MAX_DEPTH = 20
MAX_NODES = 20_000  # counted with every alias expanded

_PLAIN_TAGS = {"", "!", *(f"tag:yaml.org,2002:{t}" for t in ("str", "int", "float", "bool", "seq", "map"))}
_TOO_DEEP = f"nested more than {MAX_DEPTH} deep. No ladder needs more than 5."
_NULLS = ("", "~", "null", "Null", "NULL")


def key_name(text: str) -> str:
    """One spelling for `Batch-Size`, `batch size` and `batch_size`."""
    return re.sub(r"[-\s]+", "_", text.strip().lower())


@dataclass
class Node:
    where: str
    scalar: str | None = None
    sequence: list["Node"] | None = None
    pairs: list[tuple["Node", "Node"]] | None = None

    @property
    def empty(self) -> bool:
        return self.scalar is None and self.sequence is None and self.pairs is None

    def fail(self, problem: str) -> NoReturn:
        raise UserError(f"{self.where}: {problem}")

    def text(self, what: str) -> str:
        if self.empty:
            self.fail(f"{what} has no value. Write one after the colon.")
        if self.scalar is None:
            self.fail(f"{what} takes one value, not a list or mapping. Put quotes around text with {{ or [.")
        if "\0" in self.scalar:
            self.fail(f"{what} holds a NUL character. Remove it.")
        return self.scalar

    def one_or_more(self) -> list["Node"]:
        if self.sequence is not None:
            return self.sequence
        return [] if self.empty else [self]

    def entries(self, what: str, *, exact: bool = False) -> dict[str, tuple["Node", "Node"]]:
        """Each key's name, with its node and its value's. `exact` keeps names as they are spelled."""
        if self.pairs is None and not self.empty:
            glued = re.match(r"([\w-]+)\s*[:=]\s*(\S.*)", self.scalar or "")
            fix = f"Write `{glued[1]}: {glued[2]}`, with a colon and a space." if glued else ""
            self.fail(f"{what} must be made of `name: value` lines. {fix}".strip())
        merged: dict[str, tuple[Node, Node]] = {}
        own: dict[str, tuple[Node, Node]] = {}
        for key, value in self.pairs or []:
            name = key.text("A key") if exact else key_name(key.text("A key"))
            if name == "<<":
                for other in value.one_or_more():
                    merged = other.entries(what, exact=exact) | merged
            elif name in own:
                key.fail(f"`{name}` is repeated. Keep one; a new rung starts with `- `.")
            else:
                own[name] = key, value
        return merged | own

    def mapping(self, what: str, known: Collection[str], hint: str = "") -> dict[str, "Node"]:
        entries = self.entries(what)
        for name, (key, _) in entries.items():
            if name not in known:
                key.fail(f"unknown key `{key.scalar}` in {what}. {did_you_mean(name, known)} {hint}".strip())
        return {name: value for name, (_, value) in entries.items()}


def parse_document(text: str, source: str) -> Node:
    try:
        roots = [_node(each, source) for each in documents(text, MAX_DEPTH, MAX_NODES)]
    except Refused as error:
        raise UserError(f"{source}:{error.node.line}: {error}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        raise UserError(_syntax_error(text, source, line, error.problem or "")) from None
    except yaml.reader.ReaderError as error:
        before = text.encode()[: error.position] if yaml.__with_libyaml__ else text[: error.position].encode()
        line = len((before + b".").splitlines())
        raise UserError(f"{source}:{line}: a control character. Remove it, or save as plain text.") from None
    roots = [root for root in roots if not root.empty]
    if len(roots) > 1:
        roots[1].fail("a second YAML document. Remove the `---` above this line.")
    return roots[0] if roots else Node(f"{source}:1")


def _syntax_error(text: str, source: str, line: int, problem: str) -> str:
    lines = text.splitlines() or [""]
    line = min(line, len(lines) - 1)
    if re.match(r"[ -]*\t", lines[line]):
        return f"{source}:{line + 1}: a tab. YAML is indented with spaces only: replace it."
    if lines[line].lstrip().startswith("```"):
        return f"{source}:{line + 1}: a code fence, copied along with the ladder. Remove the ``` lines."
    if "depth" in problem:  # libyaml reads ahead, and may meet its own limit first
        return f"{source}:{line + 1}: {_TOO_DEEP}"
    if "escape" in problem or "hexdecimal" in problem:
        return f"{source}:{line + 1}: a backslash inside double quotes. Use single quotes around paths."
    return f"{source}:{line + 1}: not valid YAML ({problem}). Check the indentation, colons and quotes."


def _node(written: Written, source: str) -> Node:
    written = written.named
    node, children = Node(f"{source}:{written.line}"), [_node(child, source) for child in written.children]
    if written.tag not in _PLAIN_TAGS:
        node.fail(f"the tag `{written.tag}` is not allowed. A ladder holds plain values only: remove it.")
    if written.kind == "list":
        node.sequence = children
    elif written.kind == "mapping":
        node.pairs = list(zip(children[::2], children[1::2], strict=True))
    elif written.style or written.text not in _NULLS:
        node.scalar = written.text
    return node
