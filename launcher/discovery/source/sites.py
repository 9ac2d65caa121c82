"""Everywhere that a module gives a name a value."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from launcher.discovery.source.module import Module
from launcher.discovery.source.syntax import Function, argument, callee, dotted, last_name, parameters, string
from launcher.settings.constants import SourceValue

# Library calls that take a batch size by position.
BATCH_POSITIONS = {"batch": 0, "padded_batch": 0, "ragged_batch": 0, "next_batch": 0, "map_and_batch": 1}
BATCH_POSITIONS |= {"DataLoader": 1, "BatchSampler": 1}


class Kind(IntEnum):
    """In the order in which a bare name is likely to be meant."""

    CONSTANT = 0
    CLASS = 1
    ATTRIBUTE = 2
    ENTRY = 3
    LOCAL = 4
    DEFAULT = 5
    ARGUMENT = 6


@dataclass(frozen=True)
class Site:
    module: Module
    kind: Kind
    path: tuple[str, ...]  # such as (Config, batch_size), (cfg, TRAIN, BATCH_SIZE) or (fit, batch_size)
    value: ast.expr

    @property
    def name(self) -> str:
        return self.path[-1]

    @property
    def own_path(self) -> tuple[str, ...]:
        """Without the function, which holds no settings as a class or a dict does."""
        return self.path[-1:] if self.kind >= Kind.LOCAL else self.path

    @property
    def literal(self) -> str | None:
        return self.module.literal(self.value)

    @property
    def label(self) -> str:
        """Its name in a `python:` binding."""
        return ".".join(name for name in self.path if name not in ("self", ""))

    @property
    def place(self) -> SourceValue:
        return self.module.place(self.value, self.label)


def sites_of(module: Module) -> list[Site]:
    sites = [site for node in module.nodes for site in _sites(module, node)]
    return sorted(sites, key=lambda site: (site.value.lineno, site.value.col_offset))


def _sites(module: Module, node: ast.AST) -> Iterator[Site]:
    if isinstance(node, ast.Assign):
        for target in node.targets:
            yield from _assigned(module, target, node.value)
    elif isinstance(node, ast.AnnAssign | ast.NamedExpr) and node.value:
        yield from _assigned(module, node.target, node.value)
    elif isinstance(node, ast.Dict):
        for key, value in zip(node.keys, node.values, strict=True):
            if name := string(key):
                yield Site(module, Kind.ENTRY, (*_owner(module, node), name), value)
    elif isinstance(node, Function):
        for parameter, default in parameters(node):
            if default:
                yield Site(module, Kind.DEFAULT, (node.name, parameter.arg), _unwrapped(default))
    elif isinstance(node, ast.Call):
        yield from _arguments(module, node)


def _assigned(module: Module, target: ast.expr, value: ast.expr) -> Iterator[Site]:
    if isinstance(target, ast.Tuple | ast.List):
        if isinstance(value, ast.Tuple | ast.List) and len(value.elts) == len(target.elts):
            for each, part in zip(target.elts, value.elts, strict=True):
                yield from _assigned(module, each, part)
    elif isinstance(target, ast.Name):
        scope = module.scopes(target)[0]
        if isinstance(scope, ast.Module):
            yield Site(module, Kind.CONSTANT, (target.id,), value)
        elif isinstance(scope, ast.ClassDef):
            yield Site(module, Kind.CLASS, (scope.name, target.id), _unwrapped(value))
        else:
            yield Site(module, Kind.LOCAL, (scope.name, target.id), value)
    elif path := dotted(target):
        if path[0] == "self":
            path = (*[s.name for s in module.scopes(target) if isinstance(s, ast.ClassDef)][:1], *path)
        yield Site(module, Kind.ATTRIBUTE, path, value)


def _arguments(module: Module, call: ast.Call) -> Iterator[Site]:
    name = callee(call)
    for keyword in call.keywords:
        if keyword.arg and name in ("dict", "edict", "EasyDict", "Namespace", "SimpleNamespace"):
            yield Site(module, Kind.ENTRY, (*_owner(module, call), keyword.arg), keyword.value)
        elif keyword.arg:
            yield Site(module, Kind.ARGUMENT, (name, keyword.arg), keyword.value)
    if name in BATCH_POSITIONS and (value := argument(call, "", BATCH_POSITIONS[name])):
        yield Site(module, Kind.ARGUMENT, (name, "batch_size"), value)


def _unwrapped(value: ast.expr) -> ast.expr:
    """The 32 in `field(default=32)`."""
    if isinstance(value, ast.Call) and callee(value) in ("field", "Field", "ib", "attrib", "Option"):
        return argument(value, "default", 0) or value
    return value


def _owner(module: Module, node: ast.AST) -> tuple[str, ...]:
    """The names under which a dict is kept."""
    parent = module.parents[node]
    if isinstance(parent, ast.Assign):
        return dotted(parent.targets[0])
    if isinstance(parent, ast.AnnAssign):
        return dotted(parent.target)
    if isinstance(parent, ast.keyword):
        return (*_owner(module, module.parents[parent]), *filter(None, [parent.arg]))
    if isinstance(parent, ast.Dict) and node in parent.values:
        key = parent.keys[parent.values.index(node)]
        return (*_owner(module, parent), *filter(None, [string(key) or last_name(key)]))
    return _owner(module, parent) if isinstance(parent, ast.Call) else ()
