"""The kinds of value that a ladder's keys take."""

import re
import shlex
from collections.abc import Collection

from launcher.errors import did_you_mean
from launcher.ladder.document import Node, key_name
from launcher.model.failure import Kind
from launcher.units import parse_duration, parse_number

YES = ("true", "yes", "on")
NO = ("false", "no", "off")


def switch(node: Node, what: str) -> bool:
    word = node.text(what).lower()
    if word not in YES + NO:
        node.fail(f"{what} is `true` or `false`, not `{word}`.")
    return word in YES


def is_off(node: Node) -> bool:
    return (node.scalar or "").lower() in (*NO, "none", "never")


def duration(node: Node, what: str) -> float:
    try:
        return parse_duration(node.text(what))
    except ValueError as error:
        node.fail(f"{what}: {error}")


def number(node: Node, what: str) -> float:
    value = parse_number(node.text(what))
    if value is None or value < 0:
        node.fail(f"{what} is a number from 0 up, not `{node.scalar}`.")
    return value


def count(node: Node, what: str, also: str = "") -> int:
    value = parse_number(node.text(what))
    if value is None or value < 1 or value != int(value):
        node.fail(f"{what} is a whole number from 1 up{also}, not `{node.scalar}`.")
    return int(value)


def choice(node: Node, what: str, known: Collection[str]) -> str:
    word = key_name(node.text(what))
    if word not in known:
        node.fail(f"`{node.scalar}` is not allowed in {what}. {did_you_mean(word, known)}")
    return word


def kind(node: Node, what: str) -> Kind:
    return Kind(choice(node, what, [each.value for each in Kind]))


def texts(node: Node, what: str) -> tuple[str, ...]:
    return tuple(item.text(what) for item in node.one_or_more())


def words(node: Node, what: str) -> tuple[str, ...]:
    """A list of arguments, or one line split at spaces outside quotes. No shell sees either."""
    if node.scalar is None:
        return texts(node, what)
    splitter = shlex.shlex(node.text(what), posix=True)
    # Backslashes belong to Windows paths.
    splitter.whitespace_split, splitter.commenters, splitter.escape = True, "", ""
    try:
        return tuple(splitter)
    except ValueError:
        node.fail(f"{what} has a quote that is never closed. Close it, or write a list: [--flag, value].")


def variable(node: Node) -> str:
    name = node.text("A variable's name")
    if not re.fullmatch(r"[^\s=]+", name):
        node.fail(f"`{name}` is not the name of a variable. Write the name alone, with no = or space.")
    return name
