"""The config files that a project's source names."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from launcher.command.files import is_file, resolved
from launcher.discovery.setting import Distance
from launcher.discovery.source.module import Module
from launcher.discovery.source.project import Project
from launcher.discovery.source.syntax import argument, callee, defines_flag, string

_CONFIG_NAME = re.compile(
    r"[^\n*{}]{1,200}\.(jsonc?|json5|ya?ml|toml|ini|cfg|conf|config|gin|pbtxt|prototxt)"
)
_WRITES = re.compile(r"dump|save|write|^to_|export|copy|remove|unlink")
_JOINS = ("join", "Path", "joinpath")


def config_paths(project: Project, folder: Path) -> Iterator[Path]:
    """Other than as a flag's default or an output."""
    for module, node in project.nodes:
        if project.distance(module) is Distance.FAR:
            continue
        if _CONFIG_NAME.fullmatch(string(node) or "") and not _is_default_or_output(module, node):
            name = _joined(module, node)
            folders = (folder, module.path.parent, module.path.parent.parent)
            yield from [*filter(is_file, (resolved(each, name) for each in folders))][:1]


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
