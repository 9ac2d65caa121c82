"""YAML. Tags are kept and never run, and a value that aliases share can be changed in one place alone."""

import json
import re
from collections.abc import Collection, Iterator

import yaml

from launcher.settings.configs.formats.literals import literal
from launcher.settings.configs.tree import (
    MAX_DEPTH,
    MAX_VALUES,
    Items,
    Node,
    Scalar,
    Table,
    Unreadable,
    check_bounds,
    spliced,
)
from launcher.settings.yaml_tree import Refused, Written, documents

_PLAIN = re.compile(r"(?:[\w./+~]|-(?=[\w.]))[\w./+-]*|<<")
_SHORT_EXPONENT = re.compile(r"(-?\d+)([eE][+-]\d+)")
_NUMBERS = re.compile(r"\(?[\d., ]+\)?")
_MAX_EXPANSION = 2**22


def parse(text: str) -> Node:
    return Table([pair for root in _documents(text) for pair in _as_pairs(_node(root, text, None, 0))])


def spell(text: str, old: Scalar) -> str:
    if old.start == old.end:  # nothing stands after the colon, not even a space
        return " " + spell(text, Scalar(0, 1, ""))
    if not old.quote and (short := _SHORT_EXPONENT.fullmatch(text)):
        return f"{short[1]}.0{short[2]}"  # PyYAML takes 1e-05 for text
    # Such as 513,513 or (640, 672), where the commas were no harm before.
    same_shape = _NUMBERS.fullmatch(text) and "," in old.text
    if not old.quote and (_PLAIN.fullmatch(text) or same_shape):
        return text
    return literal(text, old, {})


def unshared(text: str, keys: Collection[str]) -> str:
    """The same document on the same lines, with each alias that shares one of `keys` written out."""
    roots = _documents(text)
    shared = {node for root in roots for node in _reached(root, "", keys)}
    aliases = [alias for root in roots for alias in _aliases(root) if not shared.isdisjoint(_within(alias))]
    changes, room = [], _MAX_EXPANSION
    for alias in aliases:
        room -= sum(len(node.text) for node in _within(alias))
        if room < 0:
            raise Unreadable("too large once its aliases are written out", alias.start)
        changes.append((alias.start, alias.end, _one_line(alias)))
    return spliced(text, changes)


def _documents(text: str) -> list[Written]:
    try:
        return documents(text, MAX_DEPTH, MAX_VALUES)
    except Refused as error:
        raise Unreadable(str(error), error.node.start) from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        raise Unreadable(f"not valid YAML ({error.problem})", mark.index if mark else None) from None
    except yaml.YAMLError:
        raise Unreadable("not valid YAML (a control character)") from None


def _aliases(written: Written) -> Iterator[Written]:
    if written.kind == "alias":
        yield written
    else:
        for child in written.children:
            yield from _aliases(child)


def _as_pairs(root: Node) -> list[tuple[str, Node]]:
    if isinstance(root, Items):
        return [(str(index), item) for index, item in enumerate(root.items)]
    return root.pairs if isinstance(root, Table) else []


def _members(mapping: Written) -> dict[str, tuple[Written, Written | None]]:
    """Each key's value once `<<` is merged, with the alias through which it came."""
    merged: dict[str, tuple[Written, Written | None]] = {}
    own: dict[str, tuple[Written, Written | None]] = {}
    for key, value in zip(mapping.children[::2], mapping.children[1::2], strict=True):
        if key.named.text != "<<" or key.named.style:
            own[key.named.text] = value, None
            continue
        for other in reversed(value.named.children if value.named.kind == "list" else [value]):
            alias = next((each for each in (value, other) if each.kind == "alias"), None)
            if other.named.kind == "mapping":
                merged |= {name: (node, alias or via) for name, (node, via) in _members(other.named).items()}
    return merged | own


def _node(written: Written, text: str, alias: Written | None, depth: int) -> Node:
    """Whatever is reached through an alias stands where the alias does."""
    check_bounds(depth, 0, written.start)
    alias = alias or (written if written.kind == "alias" else None)
    written, place = written.named, alias or written
    if written.kind == "mapping":
        members = _members(written).items()
        return Table([(name, _node(node, text, alias or via, depth + 1)) for name, (node, via) in members])
    if written.kind == "list":
        items = [_node(child, text, alias, depth + 1) for child in written.children]
        in_brackets = text.startswith("[", place.start)
        return Items(place.start, place.end if in_brackets else place.start, items)
    if written.style in ("|", ">"):
        return None
    return Scalar(place.start, place.end, written.text, written.style, written.tag)


def _reached(written: Written, key: str, keys: Collection[str]) -> Iterator[Written]:
    written, prefix = written.named, f"{key}." if key else ""
    if key in keys:
        yield from _within(written)
    elif written.kind == "mapping":
        for name, (node, _) in _members(written).items():
            yield from _reached(node, prefix + name, keys)
    else:
        for index, child in enumerate(written.children):
            yield from _reached(child, f"{prefix}{index}", keys)


def _within(written: Written) -> Iterator[Written]:
    waiting = [written]
    while waiting:
        yield (node := waiting.pop())
        waiting += node.children


def _one_line(written: Written) -> str:
    written = written.named
    parts = [_one_line(child) for child in written.children]
    if written.kind == "list":
        body = f"[{', '.join(parts)}]"
    elif written.kind == "mapping":
        body = "{" + ", ".join(map("{}: {}".format, parts[::2], parts[1::2])) + "}"
    elif not written.style and (
        _PLAIN.fullmatch(written.text) or re.fullmatch(r"\d[\w:.+ -]*", written.text)
    ):
        body = written.text
    elif written.style or written.text or written.tag:
        body = json.dumps(written.text, ensure_ascii=not written.text.isprintable())
    else:
        body = "null"
    tag = written.tag if written.tag[:1] in ("", "!") else f"!<{written.tag}>"
    return f"{tag} {body}".lstrip()
