"""YAML as it is written, for ladders and configs. Scalars stay text, and tags are kept and never run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import yaml

_PROPERTIES = re.compile(r"(?:[&!]\S*(?:\s|#[^\r\n]*)*){0,2}")  # an anchor and a tag


@dataclass(eq=False)
class Written:
    start: int  # an offset into the text, after any anchor and tag
    end: int
    line: int  # from 1
    kind: str  # scalar, list, mapping or alias
    text: str = ""
    style: str = ""
    tag: str = ""
    children: list["Written"] = field(default_factory=list)  # an alias has one: what it names
    size: int = 1  # in nodes, with every alias expanded

    @property
    def named(self) -> "Written":
        return self.children[0] if self.kind == "alias" else self


class Refused(Exception):
    """The message says what is wrong at the node."""

    def __init__(self, problem: str, node: Written) -> None:
        super().__init__(problem)
        self.node = node


def documents(text: str, deepest: int, most_nodes: int) -> list[Written]:
    """Builds from events, since YAML's own composer meets no limit. Raises Refused or YAMLError."""
    events: Iterator[yaml.Event] = yaml.parse(
        text, yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
    )
    anchors: dict[str | None, Written] = {}
    count = 0

    def build(event: yaml.NodeEvent, depth: int) -> Written:
        nonlocal count
        assert event.start_mark
        assert event.end_mark
        node = Written(event.start_mark.index, event.end_mark.index, event.start_mark.line + 1, "alias")
        before, is_alias = count, isinstance(event, yaml.AliasEvent)
        if is_alias and event.anchor not in anchors:
            raise Refused(
                f"`*{event.anchor}` names no anchor above it. Put quotes around text with a *", node
            )
        count += anchors[event.anchor].size if is_alias else 1
        if depth > deepest:
            raise Refused(f"nested more than {deepest} deep", node)
        if count > most_nodes:
            raise Refused(f"more than {most_nodes:,} values once aliases are expanded", node)
        if is_alias:
            node.children = [anchors[event.anchor]]
            return node
        node.tag = getattr(event, "tag", None) or ""
        if (node.tag or event.anchor) and (properties := _PROPERTIES.match(text, node.start, node.end)):
            node.start = properties.end()
        if isinstance(event, yaml.ScalarEvent):
            node.kind, node.text, node.style = "scalar", event.value, event.style or ""
        else:
            node.kind = "list" if isinstance(event, yaml.SequenceStartEvent) else "mapping"
            while isinstance(inner := next(events), yaml.NodeEvent):
                node.children.append(build(inner, depth + 1))
            node.end = inner.end_mark.index if inner.end_mark else node.end
        node.size = count - before
        anchors[event.anchor] = node
        return node

    return [build(event, 0) for event in events if isinstance(event, yaml.NodeEvent)]
