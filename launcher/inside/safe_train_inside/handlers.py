"""Whether the job would catch an error itself. If so it must get the error, and no remedy is applied.

It reads the source of the callers, so ask only after an allocation has failed.
"""

import ast
import builtins
import functools
import linecache
import os
import re
import sys
from typing import Any, List, NamedTuple, Optional, Sequence, Tuple

# How sure it is that a handler is meant for the error. One that does not speak of memory perhaps is.
NOBODY, PERHAPS, SURELY = range(3)

_STANDARD = os.path.dirname(os.__file__)
_MEMORY = re.compile(
    r"out.?of.?memory|(?<![a-z])oom|resource.?exhausted|should_reduce_batch_size", re.IGNORECASE
)
_BROAD = {"RuntimeError", "Exception", "BaseException"}
_ENDING = {"exit", "_exit", "abort", "quit", "reraise"}
# These catch every error only to report it, or to carry it to another thread or process.
_CARRIERS = {
    *("IPython", "ipykernel", "tornado", "traitlets", "zmq", "debugpy", "_pydevd_bundle", "marimo"),
    *("joblib", "ray", "submitit", "wandb", "sacred", "hydra", "absl", "click", "typer", "fire"),
    *("torch", "tensorflow", "keras", "tf_keras", "jax", "_pytest", "pluggy"),
    __name__.partition(".")[0],
}


class _Clause(NamedTuple):
    catches: Any  # an expression, or None for everything
    names_memory: bool
    gives_up: bool


def job_catches(error: BaseException) -> bool:
    """A handler that only reports the error, and then raises it or exits, does not count."""
    return catcher(sys._getframe(1), error)[0] > NOBODY


def catcher(frame: Any, error: BaseException) -> Tuple[int, str]:
    """How sure it is that this frame or a caller handles the error, and where."""
    best = NOBODY, ""
    while frame:
        package, path = str(frame.f_globals.get("__name__")).partition(".")[0], frame.f_code.co_filename
        if package == "optuna":  # it catches all, and raises again what it was not told to catch
            told = frame.f_code.co_name == "_run_trial" and isinstance(error, frame.f_locals.get("catch", ()))
            level = SURELY if told else NOBODY
        elif package in _CARRIERS or (path.startswith((_STANDARD, "<frozen")) and "-packages" not in path):
            level = NOBODY
        else:
            level = _level(frame, error)
        if level > best[0]:
            best = level, f"{path}, line {frame.f_lineno}"
        frame = frame.f_back
    return best


def _level(frame: Any, error: BaseException) -> int:
    code = frame.f_code
    linecache.lazycache(code.co_filename, frame.f_globals)
    around = _around(code.co_filename, code, frame.f_lineno)
    if around is None:  # no source, as with `python -c`
        names = set(code.co_names)
        return SURELY if type(error).__name__ in names else PERHAPS if names & _BROAD else NOBODY
    level = NOBODY
    for clauses in around:
        for clause in clauses:
            if clause.catches is None or _matches(clause.catches, frame.f_globals, error):
                level = max(level, NOBODY if clause.gives_up else SURELY if clause.names_memory else PERHAPS)
                break
    return level


@functools.lru_cache(maxsize=1024)
def _around(path: str, code: Any, line: int) -> Optional[List[List[_Clause]]]:
    """The clauses of each `try` or `with` around the line."""
    tree = _parsed(path)
    if tree is None:
        return None
    found: List[List[_Clause]] = []
    for node in ast.walk(tree):  # the outer ones first
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) and _holds(node.body, line):
            found = []  # what surrounds a definition does not surround its calls
        elif isinstance(node, ast.Try) and _holds(node.body, line):
            found.append([_Clause(h.type, _names_memory(h), _gives_up(h.body)) for h in node.handlers])
        elif isinstance(node, ast.With) and _holds(node.body, line):
            for manager in (item.context_expr for item in node.items):
                if isinstance(manager, ast.Call) and _last_name(manager.func) == "suppress":
                    found.append([_Clause(kind, _names_memory(kind), False) for kind in manager.args])
                elif _MEMORY.search(_last_name(getattr(manager, "func", manager))):
                    found.append([_Clause(None, True, False)])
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


def _matches(kinds: Any, names: Any, error: BaseException) -> bool:
    if isinstance(kinds, ast.Tuple):
        return any(_matches(kind, names, error) for kind in kinds.elts)
    try:
        return isinstance(error, _value(kinds, names))
    except (AttributeError, TypeError):  # an expression, or a local name: reading those keeps them alive
        name = _last_name(kinds)
        is_other = name.endswith(("Error", "Exception", "Interrupt", "Exit"))
        return bool(_MEMORY.search(name)) or not is_other


def _value(node: Any, names: Any) -> Any:
    if isinstance(node, ast.Attribute):
        return getattr(_value(node.value, names), node.attr)
    return names[node.id] if node.id in names else getattr(builtins, node.id)


def _last_name(node: Any) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def _names_memory(node: ast.AST) -> bool:
    return bool(_MEMORY.search(ast.dump(node)))


def _gives_up(body: Sequence[Any]) -> bool:
    """Whether every way through it raises or exits."""
    for statement in body:
        call = statement.value if isinstance(statement, ast.Expr) else None
        if isinstance(statement, ast.Raise) or _last_name(getattr(call, "func", None)) in _ENDING:
            return True
        if isinstance(statement, ast.If) and _gives_up(statement.body) and _gives_up(statement.orelse):
            return True
        if any(isinstance(each, (ast.Return, ast.Continue, ast.Break)) for each in ast.walk(statement)):
            return False
    return False
