"""Which sites may have given a name its value. It goes by names and scopes, not by types."""

import ast
from collections.abc import Iterator
from functools import cached_property

from launcher.discovery.names import Role, role_of
from launcher.discovery.source.module import Module
from launcher.discovery.source.project import Project
from launcher.discovery.source.sites import Kind, Site
from launcher.discovery.source.syntax import Function, argument, binds, callee, last_name, parameters

# The sites, and whether a flag or a config of that name may supply it too.
Supply = tuple[list[Site], bool]

_HELD = (Kind.CLASS, Kind.ATTRIBUTE, Kind.ENTRY)


class Suppliers:
    def __init__(self, project: Project) -> None:
        self.project = project

    def of_name(self, module: Module, node: ast.Name) -> Supply:
        assigned = [
            s for s in self.project.sites_named(node.id) if s.kind in (Kind.CONSTANT, Kind.CLASS, Kind.LOCAL)
        ]
        for depth, scope in enumerate(module.scopes(node)):
            if depth and isinstance(scope, ast.ClassDef):
                continue
            sites = [
                site for site in assigned if site.module is module and module.scopes(site.value)[0] is scope
            ]
            if not depth:
                sites = [site for site in sites if _end(site.value) <= (node.lineno, node.col_offset)]
            sure = [at for at, site in enumerate(sites) if not module.is_conditional(site.value)]
            if sure:
                return sites[sure[-1] :], False
            if isinstance(scope, Function) and any(each.arg == node.id for each, _ in parameters(scope)):
                given, open_ended = self._of_parameter(module, scope, node.id)
                return sites + given, open_ended
            if sites or binds(scope, node.id):
                return sites, False
        return self._imported(module, node.id), False

    def of_key(self, module: Module, node: ast.AST, path: tuple[str, ...]) -> Supply:
        sites = self.project.sites_named(path[-1])
        held = [site for site in sites if site.kind in _HELD]
        owner = "".join(path[-2:-1])
        if path[:-1] == ("self",):
            classes = [scope.name for scope in module.scopes(node) if isinstance(scope, ast.ClassDef)]
            if own := [site for site in held if classes and self._descends(site.path[0], classes[0])]:
                return own, any(site.kind is Kind.CLASS for site in own)
        if path[:-1] == ("self", "hparams") and (maker := _constructor(module, node, path[-1])):
            return self._of_parameter(module, maker, path[-1])[0], True
        origin = self._alias(module, owner)[1]
        if constants := [
            s
            for s in sites
            if s.kind is Kind.CONSTANT and origin in (s.module.path.stem, s.module.path.parent.name)
        ]:
            return constants, False
        return [site for site in held if site.path[-2:-1] == (owner,) != ("self",)] or held, True

    def unpackers(self, site: Site) -> list[str]:
        """The functions that are called with `**` and the dict which holds the site."""
        if site.kind not in (Kind.ENTRY, Kind.ATTRIBUTE):
            return []
        return self._unpacked.get("".join(site.path[-2:-1]), [])

    def is_inherited_setting(self, site: Site) -> bool:
        """A class attribute that a library's base class may read."""
        return bool(self._bases.get(site.path[0]))

    def is_overridden(self, site: Site) -> bool:
        """By a subclass, an argument of the constructor, or a later assignment."""
        if site.kind not in (Kind.CLASS, Kind.ENTRY):
            return False
        for other in self.project.sites_named(site.name):
            if other == site or other.literal in (None, "None") or role_of(*other.path) is Role.EVALUATION:
                continue
            if other.kind is Kind.ATTRIBUTE and not other.module.is_conditional(other.value):
                if other.path == site.path or (
                    site.kind is Kind.CLASS and "self" not in other.path and len(other.path) == 2
                ):
                    return True
            elif site.kind is Kind.CLASS and other.kind in (Kind.CLASS, Kind.ARGUMENT):
                namesake = other.kind is Kind.CLASS and other.path[0] == site.path[0]
                if not namesake and self._descends(other.path[0], site.path[0]):
                    return True
        return False

    def _of_parameter(self, module: Module, function: Function, name: str) -> Supply:
        owner = module.parents[function]
        is_method = isinstance(owner, ast.ClassDef)
        called = (
            owner.name if isinstance(owner, ast.ClassDef) and function.name == "__init__" else function.name
        )
        names = [each.arg for each, _ in parameters(function)]
        position = names.index(name) - (is_method and names[0] in ("self", "cls"))
        calls = [(m, c) for m, c in self.project.calls_of(called) if is_method or _may_call(c, module, m)]
        given = [(m, argument(call, name, position if position >= 0 else None)) for m, call in calls]
        sites = [Site(m, Kind.ARGUMENT, (called, name), value) for m, value in given if value]
        unpacked = any(keyword.arg is None for _, call in calls for keyword in call.keywords)
        namesakes = self.project.sites_named(name)
        # In `train(**config)` or `Thread(target=train, kwargs=config)` it comes from a dict.
        held = (
            [s for s in namesakes if s.kind in _HELD and "self" not in s.path]
            if unpacked or not calls
            else []
        )
        if not (unpacked and held) and (not calls or len(sites) < len(calls)):
            sites += [s for s in namesakes if s.kind is Kind.DEFAULT and _function_of(s) is function]
        sites += held
        return sites, not calls or unpacked or bool(function.decorator_list)

    def _imported(self, module: Module, name: str) -> list[Site]:
        origin, name = self._alias(module, name)
        sites = [
            s for s in self.project.sites_named(name) if s.kind is Kind.CONSTANT and s.module is not module
        ]
        return ([site for site in sites if site.module.path.stem == origin] or sites) if origin else []

    def _alias(self, module: Module, name: str) -> tuple[str, str]:
        """The module from which a name was imported, and what it is called there."""
        origins = self._imports[module]
        return origins.get(name) or (origins["*"][0] if "*" in origins else "", name)

    def _descends(self, name: str, ancestor: str) -> bool:
        line = [name]
        for each in line:
            line += [base for base in self._bases.get(each, ()) if base not in line]
        return ancestor in line

    @cached_property
    def _imports(self) -> dict[Module, dict[str, tuple[str, str]]]:
        return {module: dict(_imported_names(module)) for module in self.project.modules}

    @cached_property
    def _bases(self) -> dict[str, list[str]]:
        classes = (node for _, node in self.project.nodes if isinstance(node, ast.ClassDef))
        return {
            node.name: [name for name in map(last_name, node.bases) if name != "object"] for node in classes
        }

    @cached_property
    def _unpacked(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for module, node in self.project.nodes:
            if isinstance(node, ast.keyword) and node.arg is None and (name := last_name(node.value)):
                found.setdefault(name, []).append(callee(module.parents[node]))
        return found


def _imported_names(module: Module) -> Iterator[tuple[str, tuple[str, str]]]:
    for node in module.nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            origin = (getattr(node, "module", None) or ".").rpartition(".")[2] or "."
            for alias in node.names:
                yield alias.asname or alias.name, (origin, alias.name.rpartition(".")[2])


def _may_call(call: ast.Call, home: Module, caller: Module) -> bool:
    """`model.train()` is no call of the function `train` beside it."""
    return isinstance(call.func, ast.Name) or (caller is not home and bool(call.args or call.keywords))


def _constructor(module: Module, node: ast.AST, name: str) -> Function | None:
    """Lightning keeps the arguments of `__init__` as `self.hparams`."""
    classes = (scope for scope in module.scopes(node) if isinstance(scope, ast.ClassDef))
    methods = (each for owner in classes for each in owner.body if isinstance(each, Function))
    return next(
        (
            each
            for each in methods
            if each.name == "__init__" and name in (p.arg for p, _ in parameters(each))
        ),
        None,
    )


def _function_of(site: Site) -> ast.AST | None:
    return next((outer for outer in site.module.ancestors(site.value) if isinstance(outer, Function)), None)


def _end(node: ast.expr) -> tuple[int, int]:
    return node.end_lineno or 0, node.end_col_offset or 0
