"""What a config file holds, and what it inherits from. Nothing in it is ever run."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from launcher.settings.configs.document import Document, is_config
from launcher.settings.configs.tree import Leaf, Scalar, Unreadable

_INCLUDE_KEY = re.compile(
    r"_*(bases?|base_config|includes?|imports?|extends?|inherits?|inherit_from|parent)_*(\.\d+)?",
    re.IGNORECASE,
)
_MOST_INCLUDES = 100


@dataclass(frozen=True)
class Entry:
    """A scalar, or a flat list of numbers."""

    key: str  # dotted, with the index for an item of a list
    text: str  # as it is written, without quotes
    line: int


def read_config(path: Path) -> tuple[Entry, ...]:
    """Raises Unreadable, whose message names the file and the cause."""
    document = Document.load(path)
    found = [leaf for leaf in document.parsed[1] if not _is_tagged_include(leaf)]
    return tuple(Entry(leaf.key, leaf.text, document.line(leaf.node.start)) for leaf in found)


def included(path: Path) -> list[Path]:
    """The files that it names as its bases and that exist, in its order. None if it is unreadable."""
    try:
        found = Document.load(path).parsed[1]
    except Unreadable:
        return []
    names = [leaf.text for leaf in found if _is_tagged_include(leaf) or _INCLUDE_KEY.fullmatch(leaf.key)]
    bases = [_locate(name, path.absolute()) for name in names[:_MOST_INCLUDES]]
    return list(dict.fromkeys(base for base in bases if base))


def _is_tagged_include(leaf: Leaf) -> bool:
    return isinstance(leaf.node, Scalar) and leaf.node.tag in ("!include", "!inc", "!import")


def _locate(name: str, owner: Path) -> Path | None:
    # Most formats look beside the file. gin looks from the project's root, which is above it.
    for folder in owner.parents:
        for candidate in (name, name + owner.suffix):
            path = Path(os.path.normpath(folder / candidate))
            if path != owner and is_config(path) and os.path.isfile(path):
                return path
    return None
