"""What every format is parsed into: values that know where they stand in the text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

MAX_DEPTH = 60
MAX_VALUES = 100_000  # counted with every alias expanded
MAX_KEY = 1000

NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?")


class Unreadable(Exception):
    """Says why a file cannot be read as a config. `at` is an offset into its text."""

    def __init__(self, message: str, at: int | None = None) -> None:
        super().__init__(message)
        self.at = at


@dataclass(frozen=True)
class Scalar:
    start: int  # with its quotes
    end: int
    text: str  # without them
    quote: str = ""
    tag: str = ""


@dataclass(frozen=True)
class Items:
    start: int
    end: int
    items: list["Node"]
    brackets: str = "[]"


@dataclass(frozen=True)
class Table:
    pairs: list[tuple[str, "Node"]] = field(default_factory=list)  # a key may be repeated


# None is a value that is computed, or that is otherwise out of reach.
Node = Scalar | Items | Table | None


@dataclass(frozen=True)
class Leaf:
    key: str
    node: Scalar | Items
    text: str


def leaves(node: Node, key: str = "") -> Iterator[Leaf]:
    """Every scalar and flat list of numbers. The items of other lists are keyed by their index."""
    check_key(key)
    prefix = f"{key}." if key else ""
    if isinstance(node, Scalar):
        yield Leaf(key, node, node.text)
    elif isinstance(node, Table):
        for name, value in node.pairs:
            yield from leaves(value, prefix + name)
    elif isinstance(node, Items) and (found := numbers(node)):
        comma = "," if len(found) == 1 and node.brackets == "()" else ""
        inner = ", ".join(number.text for number in found) + comma
        yield Leaf(key, node, node.brackets[0] + inner + node.brackets[1])
    elif isinstance(node, Items):
        for index, item in enumerate(node.items):
            yield from leaves(item, f"{prefix}{index}")


def numbers(node: Items) -> list[Scalar]:
    """Its items if all are numbers, else none."""
    found = [item for item in node.items if isinstance(item, Scalar) and NUMBER.fullmatch(item.text)]
    return found if len(found) == len(node.items) else []


def check_bounds(depth: int, count: int, at: int) -> None:
    if depth > MAX_DEPTH:
        raise Unreadable(f"nested more than {MAX_DEPTH} deep", at)
    if count > MAX_VALUES:
        raise Unreadable(f"more than {MAX_VALUES:,} values", at)


def check_key(key: str) -> None:
    if len(key) > MAX_KEY:
        raise Unreadable(f"a key of more than {MAX_KEY:,} characters")


def spliced(text: str, changes: list[tuple[int, int, str]]) -> str:
    """Replaces each span of the text. The spans must not overlap."""
    pieces, done = [], 0
    for start, end, new in sorted(changes):
        pieces += [text[done:start], new]
        done = end
    return "".join(pieces) + text[done:]
