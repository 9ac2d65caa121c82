"""The bytes of a config file's copy, in which only the edited values differ."""

from collections.abc import Sequence
from dataclasses import replace
from types import ModuleType

from launcher.model.job import FileEdit
from launcher.settings.configs.document import Document
from launcher.settings.configs.formats import yaml_text
from launcher.settings.configs.tree import NUMBER, Leaf, Scalar, Unreadable, numbers, spliced

Change = tuple[int, int, str]


def rewritten(document: Document, edits: Sequence[FileEdit]) -> bytes:
    """Raises Unreadable if the file no longer has a key, or cannot hold its new value."""
    form, _ = document.parsed
    if form is yaml_text:
        with document.naming_the_place():
            text = yaml_text.unshared(document.text, {edit.key for edit in edits})
        document = replace(document, text=text)
    _, found = document.parsed
    with document.naming_the_place():
        new = {leaf.node.start: (leaf, edit.text) for edit in edits for leaf in _find(document, found, edit)}
        changes = [change for leaf, text in new.values() for change in _changes(form, leaf, text)]
        try:
            return document.mark + spliced(document.text, changes).encode(document.encoding)
        except UnicodeEncodeError:
            raise Unreadable(f"the new value cannot be written in {document.encoding}") from None


def _find(document: Document, found: list[Leaf], edit: FileEdit) -> list[Leaf]:
    named = [leaf for leaf in found if leaf.key == edit.key]
    on_its_line = [leaf for leaf in named if document.line(leaf.node.start) == edit.line]
    if not on_its_line and len(named) != 1:
        raise Unreadable(f"it has changed since the run began, and `{edit.key}` is not where it was")
    return on_its_line or named


def _changes(form: ModuleType, leaf: Leaf, text: str) -> list[Change]:
    node = leaf.node
    if isinstance(node, Scalar):
        return [(node.start, node.end, form.spell(text, node))]
    olds, news = numbers(node), NUMBER.findall(text)
    if len(olds) == len(news) and text.startswith(("[", "(")):
        pairs = zip(olds, news, strict=True)
        return [(old.start, old.end, form.spell(new, old)) for old, new in pairs if new != old.text]
    if node.start == node.end:
        raise Unreadable(f"`{leaf.key}` takes a list of {len(olds)} numbers, not `{text}`", node.start)
    return [(node.start, node.end, form.spell(text, Scalar(node.start, node.end, "")))]
