"""Small questions about syntax trees."""

import ast

Function = ast.FunctionDef | ast.AsyncFunctionDef
Scope = ast.Module | ast.ClassDef | Function

_LARGEST_POWER = 32


def dotted(node: ast.AST | None) -> tuple[str, ...]:
    """The names in `a.b["c"]` or `a().b`, as far back as there are any."""
    names = []
    while node is not None:
        if isinstance(node, ast.Name):
            names.append(node.id)
            break
        if isinstance(node, ast.Attribute):
            names.append(node.attr)
        elif isinstance(node, ast.Subscript) and (key := string(node.slice)):
            names.append(key)
        elif not (names and isinstance(node, ast.Call | ast.Subscript)):
            break
        node = node.func if isinstance(node, ast.Call) else node.value
    return tuple(reversed(names))


def last_name(node: ast.AST | None) -> str:
    return "".join(dotted(node)[-1:])


def callee(node: ast.AST | None) -> str:
    return last_name(node.func) if isinstance(node, ast.Call) else ""


def string(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def argument(call: ast.Call, name: str, position: int | None = None) -> ast.expr | None:
    for keyword in call.keywords:
        if keyword.arg == name:
            return keyword.value
    if position is None or position >= len(call.args):
        return None
    starred = any(isinstance(each, ast.Starred) for each in call.args[: position + 1])
    return None if starred else call.args[position]


def number(node: ast.AST | None) -> int | float | None:
    """The value of `32`, `-1`, `4 * 8` or `2 ** 5`."""
    if isinstance(node, ast.Constant):
        value = node.value
        plain = isinstance(value, int | float) and not isinstance(value, bool)
        return value if plain and abs(value) < 2**63 else None  # type: ignore[arg-type,return-value]
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        value = number(node.operand)
        return None if value is None else -value
    if not isinstance(node, ast.BinOp):
        return None
    left, right = number(node.left), number(node.right)
    if not isinstance(left, int) or not isinstance(right, int) or max(abs(left), abs(right)) > 2**31:
        return None
    if isinstance(node.op, ast.Mult):
        return left * right
    if isinstance(node.op, ast.FloorDiv) and right:
        return left // right
    return left**right if isinstance(node.op, ast.Pow) and 0 <= right <= _LARGEST_POWER else None


def is_numbers(node: ast.AST) -> bool:
    """Whether it is a shape, such as `(None, 224, 224)` or `[(480, 640)]`."""
    if not isinstance(node, ast.Tuple | ast.List) or not node.elts:
        return False
    return all(
        is_numbers(each) or (isinstance(each, ast.Constant) and not string(each)) or number(each) == -1
        for each in node.elts
    )


def parameters(function: Function) -> list[tuple[ast.arg, ast.expr | None]]:
    """Each with its default."""
    spec = function.args
    positional = spec.posonlyargs + spec.args
    defaults = [None] * (len(positional) - len(spec.defaults)) + spec.defaults + spec.kw_defaults
    return list(zip(positional + spec.kwonlyargs, defaults, strict=True))


def names_in(node: ast.AST) -> str:
    """Every name and string under it, for a search by words."""
    return " ".join(last_name(each) or string(each) or "" for each in ast.walk(node))


def is_main_guard(node: ast.AST) -> bool:
    if not isinstance(node, ast.If) or not isinstance(node.test, ast.Compare):
        return False
    return last_name(node.test.left) == "__name__" and isinstance(node.test.ops[0], ast.Eq)


def read_path(node: ast.AST) -> tuple[str, ...]:
    """What `a`, `a.b`, `a["b"]`, `a.get("b")` or `getattr(a, "b")` reads. Empty for anything else."""
    if isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
        return dotted(node) if isinstance(node.ctx, ast.Load) else ()
    if not isinstance(node, ast.Call):
        return ()
    if callee(node) in ("get", "pop", "getint", "getenv", "setdefault") and (
        key := string(argument(node, "", 0))
    ):
        # configparser takes the section first.
        option = string(argument(node, "", 1)) if callee(node) == "getint" else None
        return (*dotted(node.func)[:-1], key, *filter(None, [option]))
    key = string(argument(node, "", 1)) if callee(node) == "getattr" else None
    return (*dotted(node.args[0]), key) if key else ()


def variable_read(node: ast.AST) -> str | None:
    """The environment variable that it reads, if any."""
    path = read_path(node) if isinstance(node, ast.Call | ast.Subscript) else ()
    return path[-1] if path and (callee(node) == "getenv" or path[-2:-1] == ("environ",)) else None


def argv_index(node: ast.AST) -> int | None:
    """The 1 in `sys.argv[1]`."""
    index = (
        number(node.slice)
        if isinstance(node, ast.Subscript) and dotted(node.value) == ("sys", "argv")
        else None
    )
    return index if isinstance(index, int) else None


def binds(scope: Scope, name: str) -> bool:
    """Whether it is a function with a variable of its own by that name."""
    if not isinstance(scope, Function):
        return False
    nodes = list(ast.walk(scope))
    if any(isinstance(node, ast.Global | ast.Nonlocal) and name in node.names for node in nodes):
        return False
    stored = (node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    return name in stored or any(each.arg == name for each, _ in parameters(scope))


def defines_flag(node: ast.AST) -> bool:
    return callee(node) in ("add_argument", "add_option", "option", "Option") or callee(node).startswith(
        "DEFINE_"
    )
