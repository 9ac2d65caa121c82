"""The settings that decide whether a job comes to a place in its source."""

import ast
from collections.abc import Iterator
from itertools import pairwise

from launcher.discovery.source.module import Module
from launcher.discovery.source.project import Project
from launcher.discovery.source.syntax import argument, callee, last_name, number, read_path, string
from launcher.discovery.traits import Guard


def guards_of(project: Project, module: Module, node: ast.AST) -> Iterator[Guard]:
    """From `if args.parallel:` and `if num_gpus > 1:`, unless the source works that value out by itself."""
    for inner, outer in pairwise([node, *module.ancestors(node)]):
        in_body = isinstance(outer, ast.If) and inner in outer.body
        if not isinstance(outer, ast.If | ast.IfExp) or not (in_body or inner is outer.body):
            continue
        both = isinstance(outer.test, ast.BoolOp) and isinstance(outer.test.op, ast.And)
        for test in getattr(outer.test, "values", ()) if both else [outer.test]:
            name, above = _read(test)
            if name and all(_only_passes_on(site.value, name, above) for site in project.sites_named(name)):
                yield Guard(name, above, _is_switch(project, name))


def _read(test: ast.expr) -> tuple[str, int]:
    above = 0
    if isinstance(test, ast.Compare):
        limit = number(test.comparators[0])
        if len(test.ops) > 1 or not isinstance(test.ops[0], ast.Gt | ast.GtE) or not isinstance(limit, int):
            return "", 0
        above, test = limit - isinstance(test.ops[0], ast.GtE), test.left
    return "".join(read_path(test)[-1:]), above


def _only_passes_on(value: ast.expr, name: str, above: int) -> bool:
    """Or is a default that would not take the branch."""
    value = value.args[0] if isinstance(value, ast.Call) and callee(value) == "int" and value.args else value
    constant = getattr(value, "value", None) if isinstance(value, ast.Constant) else None
    return last_name(value) == name or (isinstance(constant, int) and constant <= above)


def _is_switch(project: Project, name: str) -> bool:
    return any(
        string(argument(call, "action")) == "store_true"
        and not getattr(argument(call, "default"), "value", False)
        and any((string(flag) or "").lstrip("-").replace("-", "_") == name for flag in call.args)
        for _, call in project.calls_of("add_argument")
    )
