"""Python files that serve as configs. They are parsed, never run."""

import ast
import re
import warnings
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from launcher.settings.configs.formats.literals import PYTHON_WORDS, literal
from launcher.settings.configs.tree import Items, Node, Scalar, Table, Unreadable, check_bounds

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|$)")
_LATER_BYTE = re.compile(rb"[\x80-\xbf]")  # of a character in UTF-8
_TUPLE = re.compile(r"\([\d., ]+\)")
Pairs = Iterator[tuple[str, Node]]


def parse(text: str) -> Node:
    check_bounds(0, text.count("="), 0)  # before Python's own parser, which has no limit
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = ast.parse(text)
    except SyntaxError as error:
        above = islice(_LINE.findall(text), max((error.lineno or 1) - 1, 0))
        raise Unreadable(f"not valid Python 3 ({error.msg})", sum(map(len, above))) from None
    except (ValueError, MemoryError) as error:
        raise Unreadable(f"not valid Python 3 ({error})") from None
    return Table(list(_Reader(text, _constants(module)).statements(module)))


def spell(text: str, old: Scalar) -> str:
    return text if not old.quote and _TUPLE.fullmatch(text) else literal(text, old, PYTHON_WORDS)


class _Reader:
    def __init__(self, text: str, constants: dict[str, str]) -> None:
        self._text = text
        self._constants = constants
        self._lines = [
            (line.start(), [byte.start() for byte in _LATER_BYTE.finditer(line[0].encode())])
            for line in _LINE.finditer(text)
        ]
        self._count = 0

    def statements(self, parent: ast.AST) -> Pairs:
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.Assign) and len(node.targets) == 1:
                yield from self._assignment(node.targets[0], node.value)
            elif isinstance(node, ast.AnnAssign) and node.value:
                yield from self._assignment(node.target, node.value)
            elif isinstance(node, ast.Return) and isinstance(node.value, ast.Call | ast.Dict):
                yield from self._members(node.value, 0)
            elif isinstance(node, ast.Expr):
                yield from self._update(node.value)
            elif isinstance(node, ast.ClassDef):
                yield node.name, Table(list(self.statements(node)))
            elif isinstance(node, ast.ImportFrom) and node.level and node.module:
                path = "../" * (node.level - 1) + node.module.replace(".", "/") + ".py"
                yield "import", Scalar(*self._span(node), path, tag="!include")
            elif not isinstance(node, ast.expr):
                yield from self.statements(node)

    def _assignment(self, target: ast.expr, value: ast.expr) -> Pairs:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            if len(target.elts) == len(value.elts):
                for pair in zip(target.elts, value.elts, strict=True):
                    yield from self._assignment(*pair)
        elif name := _dotted(target):
            yield name, self._value(value, 0)

    def _update(self, node: ast.expr) -> Pairs:
        """`params.update(batch_size=8)`"""
        match node:
            case ast.Call(func=ast.Attribute(value=owner, attr="update" | "merge")) if name := _dotted(owner):
                yield name, self._value(node, 0)

    def _value(self, node: ast.expr, depth: int) -> Node:
        start, end = self._span(node)
        self._count += 1
        check_bounds(depth, self._count, start)
        match node:
            case ast.Constant(value=str(text)):
                return Scalar(start, end, text, self._text[end - 1])
            case ast.Constant(value=int() | float() | None) | ast.UnaryOp(ast.USub(), ast.Constant()):
                return Scalar(start, end, self._text[start:end].replace("_", ""))
            case ast.Name(id=name) if name in self._constants:
                return Scalar(start, end, self._constants[name])
            case ast.List(elts=items) | ast.Tuple(elts=items):
                brackets = "[]" if isinstance(node, ast.List) else "()"
                return Items(start, end, [self._value(item, depth + 1) for item in items], brackets)
            case ast.Dict() | ast.Call():
                return Table(list(self._members(node, depth + 1)))
        return None

    def _members(self, node: ast.Dict | ast.Call, depth: int) -> Pairs:
        if isinstance(node, ast.Dict):
            for key, value in zip(node.keys, node.values, strict=True):
                if isinstance(key, ast.Constant):
                    yield str(key.value), self._value(value, depth)
            return
        # A call such as EasyDict({...}) or ConfigDict(dict(...)) stands for the mapping that it wraps.
        for argument in node.args:
            if isinstance(argument, ast.Dict | ast.Call):
                yield from self._members(argument, depth + 1)
        yield from ((each.arg, self._value(each.value, depth)) for each in node.keywords if each.arg)

    def _span(self, node: ast.expr | ast.stmt) -> tuple[int, int]:
        end = self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0)
        return self._offset(node.lineno, node.col_offset), end

    def _offset(self, line: int, column: int) -> int:
        """Python counts columns in UTF-8 bytes."""
        start, later_bytes = self._lines[line - 1]
        return start + column - bisect_left(later_bytes, column)


def _constants(module: ast.Module) -> dict[str, str]:
    """The names that stand for one number throughout, as in `{"batch_size": size}`."""
    bound = Counter(
        node.id if isinstance(node, ast.Name) else node.arg
        for node in ast.walk(module)
        if isinstance(node, ast.arg) or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    )
    constants = {}
    for node in module.body:
        match node:
            case ast.Assign([ast.Name(id=name)], ast.Constant(value=int(number) | float(number))):
                if bound[name] == 1:
                    constants[name] = repr(number)
    return constants


def _dotted(node: ast.expr) -> str | None:
    match node:
        case ast.Name(id=name) | ast.Attribute(value=ast.Name(id="self"), attr=name):
            return name
        case ast.Attribute(value=owner, attr=part) if prefix := _dotted(owner):
            return f"{prefix}.{part}"
        case ast.Subscript(value=owner, slice=ast.Constant() as index) if prefix := _dotted(owner):
            return f"{prefix}.{index.value!s}"
    return None
