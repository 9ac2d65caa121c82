"""The config files that a project's source names."""

import ast
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from launcher.command.files import is_file, resolved
from launcher.discovery.setting import Distance
from launcher.discovery.source.module import Module
from launcher.discovery.source.project import Project
from launcher.discovery.source.syntax import argument, callee, defines_flag, read_path, string

_CONFIG_NAME = re.compile(
    r"[^\n*{}]{1,200}\.(jsonc?|json5|ya?ml|toml|ini|cfg|conf|config|gin|pbtxt|prototxt)"
)
_WRITES = re.compile(r"dump|save|write|^to_|export|copy|remove|unlink")
_JOINS = ("join", "Path", "joinpath")
_DEEPEST = 8


def config_paths(project: Project, folder: Path, flags: Mapping[str, str]) -> Iterator[Path]:
    """Other than as a flag's default or an output. `flags` has the values that a path may be built from."""
    for module, node in project.nodes:
        if project.distance(module) is Distance.FAR:
            continue
        if (name := _name(module, node, flags)) and not _is_default_or_output(module, node):
            folders = (folder, module.path.parent, module.path.parent.parent)
            yield from [*filter(is_file, (resolved(each, name) for each in folders))][:1]


def _name(module: Module, node: ast.AST, flags: Mapping[str, str]) -> str | None:
    if _CONFIG_NAME.fullmatch(string(node) or ""):
        return _joined(module, node)
    built = _text(node, flags) if isinstance(node, ast.JoinedStr | ast.BinOp | ast.Call) else None
    return built if _CONFIG_NAME.fullmatch(built or "") else None


def _text(node: ast.AST, flags: Mapping[str, str], depth: int = 0) -> str | None:
    """What `f"configs/{args.name}.yaml"` comes to, however it is put together. None if a part is unknown."""
    if path := read_path(node):
        return flags.get(path[-1]) if len(path) > 1 else None
    gaps, parts = _template(node) if depth < _DEEPEST else ([], [])
    texts = [_text(part, flags, depth + 1) for part in parts]
    if not parts or None in texts or len(gaps) != len(parts) + 1:
        return string(node)
    return "".join(f"{gap}{text}" for gap, text in zip(gaps, [*texts, ""], strict=True))


def _template(node: ast.AST) -> tuple[list[str], list[ast.expr]]:
    """The parts that a string is made of, and the fixed text around each."""
    match node:
        case ast.JoinedStr(values=parts):
            return [""] * (len(parts) + 1), parts
        case ast.FormattedValue(value=part, conversion=-1, format_spec=None):
            return ["", ""], [part]
        case ast.BinOp(left=left, op=ast.Add() | ast.Div() as operator, right=right):
            return ["", "/" * isinstance(operator, ast.Div), ""], [left, right]
        case ast.BinOp(left=ast.Constant(value=str(text)), op=ast.Mod(), right=right):
            return re.split("%[sd]", text), right.elts if isinstance(right, ast.Tuple) else [right]
        case ast.Call(func=ast.Attribute(value=ast.Constant(value=str(text)), attr="format"), args=parts):
            return text.split("{}"), parts
        case ast.Call(args=parts) if callee(node) in _JOINS:
            return ["", *["/"] * (len(parts) - 1), ""], parts
    return [], []


def _is_default_or_output(module: Module, node: ast.AST) -> bool:
    parent = module.parents[node]
    if defines_flag(module.parents[parent] if isinstance(parent, ast.keyword) else parent):
        return True
    for outer in module.ancestors(node):
        name = callee(outer)
        if _WRITES.search(name):
            return True
        if isinstance(outer, ast.Call) and name == "open":
            modes = [string(each) for each in (*outer.args, argument(outer, "mode"))]
            return any(re.fullmatch(r"[wax][bt+]?", mode or "") for mode in modes)
    return False


def _joined(module: Module, node: ast.AST) -> str:
    """With the folders before it in `join(here, "configs", "a.yaml")` or `here / "configs" / "a.yaml"`."""
    parent = module.parents[node]
    parts: list[ast.AST] = [node]
    if isinstance(parent, ast.Call) and callee(parent) in _JOINS:
        parts = list(parent.args)
    while isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Div):
        parts[:1] = [parent.left, parent.right]
        parent = parent.left
    if isinstance(parts[0], ast.Call) and callee(parts[0]) == "Path":
        parts[:1] = parts[0].args
    return "/".join(filter(None, map(string, parts)))
