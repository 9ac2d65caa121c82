"""Who gets a lack of memory: the job's own handler, or the rescue.

1. A handler that names memory, or catches just RuntimeError or its like, is written for it and gets it.
2. One that raises the same error again on every way through it is no handler.
3. A general handler, such as `except Exception`, does not get it. Nor does any under `--fidelity exact`.
4. Nor does a handler that got it in an earlier attempt, which then failed.

It reads the source of the callers, so ask only after an allocation has failed.
"""

import ast
import builtins
import functools
import linecache
import os
import re
import sys
import traceback
from typing import Any, List, NamedTuple, Optional, Sequence

from ..observer.sources import is_project
from ..protocol import JobConfig

_STANDARD = os.path.dirname(os.__file__)
_MEMORY = re.compile(
    r"out.?of.?memory|(?<![a-z])oom|resource.?exhausted|should_reduce_batch_size", re.IGNORECASE
)
# These catch every error only to report it, or to carry it to another thread or process.
_CARRIERS = {
    *("IPython", "ipykernel", "tornado", "traitlets", "zmq", "debugpy", "_pydevd_bundle", "marimo"),
    *("joblib", "ray", "submitit", "wandb", "sacred", "hydra", "absl", "click", "typer", "fire"),
    *("torch", "tensorflow", "keras", "tf_keras", "jax", "transformers", "_pytest", "pluggy"),
    __name__.partition(".")[0],
}


class Handler(NamedTuple):
    place: str
    is_for_memory: bool


class _Clause(NamedTuple):
    line: int
    catches: Any  # an expression, or None for everything
    names_memory: bool
    passes_on: bool = False


def job_catches(job_config: JobConfig, error: BaseException) -> bool:
    """For an error that the caller has just caught."""
    return must_get_error(job_config, find_handler(sys._getframe(1), type(error)))


def must_get_error(job_config: JobConfig, handler: Optional[Handler]) -> bool:
    if handler is None or job_config.fidelity == "exact" or handler.place in job_config.failed_handlers:
        return False
    return handler.is_for_memory


def find_handler(frame: Any, kind: type) -> Optional[Handler]:
    """The first that would stop an error of this class, in the frame or its callers."""
    while frame:
        handler = _handler_in(frame, kind)
        if handler:
            return handler
        frame = frame.f_back
    return None


def own_line(frame: Any) -> str:
    """The innermost line of the job's own code, or failing that of a library's."""
    frames = sorted(_callers(frame), key=lambda each: not is_project(each.f_code.co_filename))
    return _place(frames[0], frames[0].f_lineno) if frames else ""


def is_in_own_code(frame: Any) -> bool:
    """Whether the frame or a caller is the job's, and not a library's."""
    return any(is_project(each.f_code.co_filename) for each in _callers(frame))


def _callers(frame: Any) -> List[Any]:
    return [each for each, _ in traceback.walk_stack(frame) if not _is_carrier(each)] if frame else []


def _place(frame: Any, line: int) -> str:
    return f"{frame.f_code.co_filename}, line {line}"


def _package(frame: Any) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _is_carrier(frame: Any) -> bool:
    path = frame.f_code.co_filename
    return _package(frame) in _CARRIERS or (
        path.startswith((_STANDARD, "<frozen", "<eval_with_key")) and "-packages" not in path
    )


def _handler_in(frame: Any, kind: type) -> Optional[Handler]:
    code, here = frame.f_code, _place(frame, frame.f_lineno)
    if _package(frame) == "optuna":  # it catches all, and raises again what it was not told to catch
        told = frame.f_locals.get("catch", ()) if "catch" in code.co_varnames else ()
        caught = [each for each in (told if isinstance(told, tuple) else ()) if issubclass(kind, each)]
        return Handler(here, not _is_general(caught[0])) if caught else None
    if _is_carrier(frame):
        return None
    linecache.lazycache(code.co_filename, frame.f_globals)
    around = _around(code.co_filename, code, frame.f_lineno)
    if around is None:  # no source, as with `python -c`
        return Handler(here, True) if {kind.__name__, "RuntimeError"} & set(code.co_names) else None
    for clauses in reversed(around):
        for clause in clauses:
            caught = _caught(clause.catches, frame.f_globals, kind)
            if caught and clause.passes_on:
                break
            if caught:
                is_narrow = not all(map(_is_general, caught))
                return Handler(_place(frame, clause.line), clause.names_memory or is_narrow)
    return None


def _is_general(kind: type) -> bool:
    return kind in (Exception, BaseException)


@functools.lru_cache(maxsize=1024)
def _around(path: str, code: Any, line: int) -> Optional[List[List[_Clause]]]:
    """The clauses of each `try` or `with` around the line, the outer ones first."""
    tree = _parsed(path)
    if tree is None:
        return None
    found: List[List[_Clause]] = []
    for node in ast.walk(tree):
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) and _holds(node.body, line):
            found = []  # what surrounds a definition does not surround its calls
        elif isinstance(node, ast.Try) and _holds(node.body, line):
            found.append(
                [
                    _Clause(h.lineno, h.type, _names_memory(h), _passes_on(h.body, h.name))
                    for h in node.handlers
                ]
            )
        elif isinstance(node, ast.With) and _holds(node.body, line):
            for manager in (item.context_expr for item in node.items):
                if isinstance(manager, ast.Call) and _last_name(manager.func) == "suppress":
                    found.append([_Clause(node.lineno, kind, _names_memory(kind)) for kind in manager.args])
                elif _MEMORY.search(_last_name(getattr(manager, "func", manager))):
                    found.append([_Clause(node.lineno, None, True)])
    return found


@functools.lru_cache(maxsize=32)
def _parsed(path: str) -> Optional[ast.AST]:
    source = "".join(linecache.getlines(path))
    try:
        return ast.parse(source) if source else None
    except (SyntaxError, ValueError):
        return None


def _holds(body: Sequence[Any], line: int) -> bool:
    return bool(body[0].lineno <= line <= max(getattr(node, "lineno", 0) for node in ast.walk(body[-1])))


def _caught(node: Any, names: Any, kind: type) -> List[type]:
    """The classes of an `except` that the error belongs to."""
    if node is None:
        return [BaseException]
    if isinstance(node, ast.Tuple):
        return [each for part in node.elts for each in _caught(part, names, kind)]
    try:
        value = _value(node, names)
        return [each for each in (value if isinstance(value, tuple) else [value]) if issubclass(kind, each)]
    except (AttributeError, TypeError):  # an expression, or a local name: reading those keeps them alive
        name = _last_name(node)
        is_other = name.endswith(("Error", "Exception", "Interrupt", "Exit"))
        return [kind] if _MEMORY.search(name) or not is_other else []


def _value(node: Any, names: Any) -> Any:
    if isinstance(node, ast.Attribute):
        return getattr(_value(node.value, names), node.attr)
    return names[node.id] if node.id in names else getattr(builtins, node.id)


def _last_name(node: Any) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def _names_memory(node: ast.AST) -> bool:
    return bool(_MEMORY.search(ast.dump(node)))


def _passes_on(body: Sequence[Any], name: Optional[str]) -> bool:
    """Whether every way through it raises the same error again."""
    for statement in body:
        if isinstance(statement, ast.Raise):
            return statement.exc is None or _last_name(statement.exc) == name
        if isinstance(statement, ast.If) and all(
            _passes_on(way, name) for way in (statement.body, statement.orelse)
        ):
            return True
        if any(_leaves(each, name) for each in ast.walk(statement)):
            return False
    return False


def _leaves(node: ast.AST, name: Optional[str]) -> bool:
    if isinstance(node, ast.Raise):
        return not _passes_on([node], name)
    is_exit = isinstance(node, ast.Call) and _last_name(node.func).endswith("exit")
    return is_exit or isinstance(node, (ast.Return, ast.Continue, ast.Break))
