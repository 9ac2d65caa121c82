"""Whether the job would catch an error itself. If so it must get the error, and no remedy is applied.

It reads the source of the callers, so ask only after an allocation has failed.
"""

import ast
import builtins
import linecache
import os
import re
import sys
from typing import Any, Iterator, List, Optional, Sequence, Tuple

_OURS = os.path.dirname(os.path.abspath(__file__))
_STANDARD = os.path.dirname(os.__file__)
_ABOUT_MEMORY = re.compile(r"oom|memory|exhausted|batch_?size", re.IGNORECASE)
_EXITS = ("exit", "_exit", "quit")


def job_catches(error: BaseException) -> bool:
    """A handler that only reports the error, and then raises it or exits, does not count."""
    frame: Any = sys._getframe(1)
    while frame:
        path = frame.f_code.co_filename
        if not path.startswith(_OURS) and _caught_in(frame, path, error):
            return True
        frame = frame.f_back
    return False


def _caught_in(frame: Any, path: str, error: BaseException) -> bool:
    try:
        tree = ast.parse("".join(linecache.getlines(path, frame.f_globals)))
    except (SyntaxError, ValueError):
        return False
    is_library = path.startswith(_STANDARD) or "-packages" in path
    for kinds, body in _handlers_around(tree, frame.f_lineno):
        classes = [Exception] if kinds is None else _classes(kinds, frame)
        if not isinstance(error, tuple(classes)) or _gives_up(body):
            continue
        is_broad = Exception in classes or BaseException in classes
        # A library that catches everything, as a thread pool does, mostly hands the error on.
        if not (is_library and is_broad) or _ABOUT_MEMORY.search(" ".join(map(ast.dump, body))):
            return True
    return False


def _handlers_around(tree: Any, line: int) -> Iterator[Tuple[Any, Sequence[Any]]]:
    """What each one catches, and what it then does."""
    around: List[Tuple[Any, Sequence[Any]]] = []
    for node in ast.walk(tree):  # the outer ones first
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) and _holds(node.body, line):
            around = []
        elif isinstance(node, ast.Try) and _holds(node.body, line):
            around += [(handler.type, handler.body) for handler in node.handlers]
        elif isinstance(node, ast.With) and _holds(node.body, line):
            calls: List[Any] = [item.context_expr for item in node.items]
            around += [(kind, []) for call in calls if _called(call) == "suppress" for kind in call.args]
    return iter(around)


def _holds(body: Sequence[Any], line: int) -> bool:
    last = max(getattr(node, "lineno", 0) for node in ast.walk(body[-1]))
    return bool(body[0].lineno <= line <= last)


def _classes(node: Any, frame: Any) -> List[type]:
    if isinstance(node, ast.Tuple):
        return [each for part in node.elts for each in _classes(part, frame)]
    value = _value(node, frame)
    return [each for each in (value if isinstance(value, tuple) else [value]) if isinstance(each, type)]


def _value(node: Any, frame: Any) -> Any:
    if isinstance(node, ast.Attribute):
        return getattr(_value(node.value, frame), node.attr, None)
    scopes = (frame.f_locals, frame.f_globals, vars(builtins))
    name = getattr(node, "id", "")
    return next((scope[name] for scope in scopes if name in scope), None)


def _gives_up(body: Sequence[Any]) -> bool:
    leaves = (ast.Return, ast.Continue, ast.Break)
    if not body or any(isinstance(node, leaves) for statement in body for node in ast.walk(statement)):
        return False
    return isinstance(body[-1], ast.Raise) or _called(getattr(body[-1], "value", None)) in _EXITS


def _called(node: Any) -> Optional[str]:
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "attr", None) or getattr(function, "id", None)
