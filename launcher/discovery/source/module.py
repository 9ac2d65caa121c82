"""One Python file, parsed."""

import ast
import re
import warnings
from collections.abc import Iterator
from importlib.util import decode_source
from itertools import pairwise
from pathlib import Path

from launcher.command.files import read_bytes, shown
from launcher.discovery.source.syntax import Scope, is_main_guard, is_numbers, number, string
from launcher.settings.constants import Form, SourceValue

_BRANCHES = ast.If | ast.For | ast.While | ast.ExceptHandler | ast.match_case


class BadSource(Exception):
    """The message says why the file cannot be read."""


def read_source(path: Path) -> str:
    """The text as the job's Python will see it."""
    try:
        return decode_source(read_bytes(path))
    except OSError as error:
        raise BadSource(error.strerror) from None
    except (SyntaxError, UnicodeError, LookupError):
        raise BadSource("it is not UTF-8 and declares no other encoding. Save it again as UTF-8") from None


class Module:
    def __init__(self, path: Path, folder: Path, text: str) -> None:
        """Raises BadSource."""
        self.path = path
        self.file = shown(path, folder)
        self._lines = text.split("\n")
        self.tree = _parse(text)
        self.nodes: list[ast.AST] = [self.tree]
        self.parents: dict[ast.AST, ast.AST] = {}
        for node in self.nodes:
            for child in ast.iter_child_nodes(node):
                if not isinstance(child, ast.expr_context):
                    self.parents[child] = node
                    self.nodes.append(child)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def scopes(self, node: ast.AST) -> list[Scope]:
        """Innermost first. A default or a decorator belongs to the scope around its function."""
        chain = [node, *self.ancestors(node)]
        return [
            outer
            for inner, outer in pairwise(chain)
            if isinstance(outer, Scope) and isinstance(inner, ast.stmt)
        ]

    def is_conditional(self, node: ast.AST) -> bool:
        """Whether its own scope may run without it."""
        for outer in self.ancestors(node):
            if isinstance(outer, Scope):
                break
            if isinstance(outer, _BRANCHES) and not is_main_guard(outer):
                return True
        return False

    def literal(self, node: ast.expr) -> str | None:
        """The value as a binding's `original`, or None if it is computed."""
        if (value := number(node)) is not None:
            return str(value)
        if isinstance(node, ast.Constant):
            return node.value if isinstance(node.value, str) else self._text(node)
        if is_numbers(node):
            return ast.unparse(node)
        return None

    def place(self, node: ast.expr, name: str) -> SourceValue:
        literal = self.literal(node) is not None
        form: Form = "string" if string(node) is not None else "literal" if literal else "code"
        line = self._lines[node.lineno - 1]
        column = _characters(line, node.col_offset)
        return SourceValue(self.path, self.file, name, node.lineno, column, self._text(node), line, form)

    def _text(self, node: ast.expr) -> str:
        lines = self._lines[node.lineno - 1 : node.end_lineno]
        lines[-1] = lines[-1][: _characters(lines[-1], node.end_col_offset or 0)]
        return "\n".join(lines)[_characters(lines[0], node.col_offset) :]


def _characters(line: str, offset: int) -> int:
    """The parser counts UTF-8 bytes."""
    return len(line.encode()[:offset].decode(errors="ignore"))


def _parse(text: str) -> ast.Module:
    # `.cuda(async=True)` is common in code for Python 3.6.
    text = re.sub(r"\basync(?=\s*=)", "asynk", text)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except SyntaxError as error:
        raise BadSource(f"line {error.lineno or 1}: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError):
        raise BadSource("it is not Python that safe-train can parse") from None
