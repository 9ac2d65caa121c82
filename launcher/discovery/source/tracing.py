"""Follows a value in the source back to the settings that it comes from."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

from launcher.discovery.names import Role, hints_at_batch, is_accumulation, role_of, squeezed
from launcher.discovery.setting import Interest, Origin, Setting, Use
from launcher.discovery.source.module import Module
from launcher.discovery.source.roles import role_at
from launcher.discovery.source.sites import Kind, Site
from launcher.discovery.source.suppliers import Suppliers
from launcher.discovery.source.syntax import (
    argument,
    argv_index,
    binds,
    callee,
    dotted,
    names_in,
    read_path,
    variable_read,
)

_MOST_STEPS = 50_000
_DEEPEST = 30
_TRANSPARENT = ("int", "float", "min", "max", "round", "tuple", "list")
# These take a batch size for something other than the model.
_BYSTANDERS = {"map", "filter", "log", "log_dict", "summary", "TensorBoard", "format", "set_defaults", "pipe"}
_BYSTANDERS |= {"bulk_create", "iter_batches", "MiniBatchKMeans", "IncrementalPCA", "adapt", "log_params"}
_PARSED = ("args", "opt", "opts", "FLAGS")


@dataclass(frozen=True)
class _Step:
    site: Site  # whose value is being looked into
    role: Role | None
    direct: bool
    aside: bool
    multiplied: bool = False
    divided: bool = False
    depth: int = 0

    def use(self, setting: Setting) -> Use:
        return Use(setting, self.role, self.direct, self.aside, self.multiplied, self.divided)


class Tracer:
    def __init__(self, suppliers: Suppliers, outside: Sequence[Setting], interest: Interest) -> None:
        """`outside` has the settings that do not live in the source."""
        self._project, self._outside, self._interest = suppliers.project, outside, interest
        self._suppliers = suppliers
        self._seen: set[tuple[ast.AST, Role | None, bool, bool, bool]] = set()

    def uses(self) -> list[Use]:
        """Of every setting that feeds a name of interest."""
        found = [use for site, direct in self._takers() for use in self.origins(site, direct)]
        for name in filter(self._interest.is_name, list(self._project.reads)):
            for module, node in self._project.reads[name]:
                if isinstance(node, ast.expr):
                    value = parent if _is_shared_out(parent := module.parents[node], node) else node
                    site = Site(module, Kind.ARGUMENT, (name,), cast(ast.expr, value))
                    found += self.origins(site, aside=_is_printed(module, node))
        passed = {key[0] for key in self._seen}
        return [use for use in found if self._is_dedicated(use, passed)]

    def origins(self, site: Site, direct: bool = False, aside: bool = False) -> list[Use]:
        return list(self._site(site, _Step(site, None, direct, aside)))

    def _takers(self) -> Iterator[tuple[Site, bool]]:
        """Values that are handed to code which may be out of sight."""
        for name in filter(self._interest.is_name, list(self._project.sites)):
            for site in self._project.sites[name]:
                takers = [site.path[0]] if site.kind is Kind.ARGUMENT else self._suppliers.unpackers(site)
                if set(takers) - _BYSTANDERS:
                    yield site, any(map(self._interest.is_taker, takers))
                elif site.kind is Kind.CLASS and self._suppliers.is_inherited_setting(site):
                    yield site, False

    def _site(self, site: Site, step: _Step) -> Iterator[Use]:
        if step.depth > _DEEPEST or self._suppliers.is_overridden(site):
            return
        role = role_of(*reversed(site.own_path)) or role_at(site.module, site.value) or step.role
        imported = site.module is not self._project.script
        if not role and imported and role_of(site.module.path.stem) is Role.EVALUATION:
            role = Role.EVALUATION
        yield from self._value(site.value, replace(step, site=site, role=role, depth=step.depth + 1))

    def _value(self, node: ast.expr, step: _Step) -> Iterator[Use]:
        visit = (node, step.role, step.direct, step.aside, step.divided)
        if visit in self._seen or len(self._seen) > _MOST_STEPS:
            return
        self._seen.add(visit)
        if (text := step.site.module.literal(node)) is not None:
            yield step.use(self._setting(step.site, node, text))
        elif name := variable_read(node):
            found = [each for each in self._outside if each.origin is Origin.VARIABLE and each.name == name]
            yield from map(step.use, found)
        elif (index := argv_index(node)) is not None:
            found = [each for each in self._outside if each.name == f"argv[{index}]"]
            yield from (step.use(replace(each, path=step.site.path[-1:])) for each in found)
        elif isinstance(node, ast.Name):
            sites, open_ended = self._suppliers.of_name(step.site.module, node)
            yield from self._supplied(sites, (node.id,) if open_ended else (), step)
        elif path := read_path(node):
            sites, open_ended = self._suppliers.of_key(step.site.module, node, path)
            yield from self._supplied(sites, path if open_ended else (), step)
            if not sites and (default := _default(node)):
                yield from self._value(default, step)
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
            yield from self._product(node, step)
        else:
            for part in _parts(node, step.site.module):
                yield from self._value(
                    part, replace(step, divided=step.divided or _is_shared_out(node, part))
                )

    def _supplied(self, sites: Sequence[Site], path: tuple[str, ...], step: _Step) -> Iterator[Use]:
        for site in sites:
            yield from self._site(site, step)
        if path:
            keyed = (each for each in self._outside if each.origin is not Origin.VARIABLE)
            named = [each for each in keyed if squeezed(each.name) == squeezed(path[-1])]
            closer = [each for each in named if len(each.path) == 1 or each.path[-2:] == path[-2:]]
            # A name such as `size` means too many things to follow without its section.
            for each in closer or (named if self._interest.is_name(path[-1]) else ()):
                yield step.use(each)

    def _product(self, node: ast.BinOp, step: _Step) -> Iterator[Use]:
        """The batch in `batch * replicas`, or the 8 in `batch_size = 8 * replicas`."""
        sides = (node.left, node.right)
        named = [side for side in sides if any(map(self._interest.is_name, names_in(side).split()))]
        literals = [side for side in sides if step.site.module.literal(side)]
        counts_cards = any(word in names_in(node).lower() for word in ("replica", "gpu", "device", "world"))
        for side in named or (literals if counts_cards else ()):
            yield from self._value(side, replace(step, multiplied=step.multiplied or counts_cards))

    def _setting(self, site: Site, node: ast.expr, text: str) -> Setting:
        module = site.module
        parsed = any(
            each.name == site.name and each.origin in (Origin.TYPED, Origin.OPTION) for each in self._outside
        )
        forced = (
            parsed and site.kind is Kind.ATTRIBUTE and node is site.value and self._holds_flags(site.path[0])
        )
        parent = module.parents[node]
        choice = isinstance(parent, ast.BoolOp | ast.IfExp) or _default(parent) is node
        sometimes = choice or module.is_conditional(node)
        origin = Origin.FORCED if forced and not sometimes else Origin.SOURCE
        return Setting(
            site.own_path,
            text,
            module.place(node, site.label),
            origin,
            sometimes=sometimes,
            inline=site.kind is Kind.ARGUMENT,
            distance=self._project.distance(module),
        )

    def _holds_flags(self, name: str) -> bool:
        makers = (callee(site.value) for site in self._project.sites_named(name))
        return name in _PARSED or any(maker.endswith(("_args", "_arguments")) for maker in makers)

    def _is_dedicated(self, use: Use, passed: set[ast.AST]) -> bool:
        """The N of `fit(batch_size=N)` is no batch size if it is also the number of examples."""
        name = use.setting.name
        if self._interest.is_name(name) or (hints_at_batch(name) and use.direct):
            return True
        if not use.direct and use.setting.origin not in (Origin.TYPED, Origin.OPTION, Origin.VARIABLE):
            return False
        reads = self._project.reads.get(name, ())
        homes = {_home(module, node) for module, node in reads if node in passed}
        others = [
            (module, node) for module, node in reads if node not in passed and _home(module, node) in homes
        ]
        return all(_is_aside(module, node) for module, node in others)


def _is_shared_out(node: ast.AST, whole: ast.AST) -> bool:
    """Whether it is `whole // accumulation`."""
    divides = (
        isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div | ast.FloorDiv) and node.left is whole
    )
    return divides and any(map(is_accumulation, names_in(node).split()))


def _default(node: ast.AST) -> ast.expr | None:
    """The 32 in `config.get("batch_size", 32)`."""
    if not isinstance(node, ast.Call) or not read_path(node):
        return None
    return argument(node, "default", 2 if callee(node) == "getattr" else 1)


def _parts(node: ast.expr, module: Module) -> list[ast.expr]:
    """The parts of an expression that its value may be taken from."""
    if isinstance(node, ast.IfExp):
        return [node.body, node.orelse]
    if isinstance(node, ast.BoolOp):
        return node.values
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div | ast.FloorDiv):
        return [] if module.literal(node.left) else [node.left]
    if isinstance(node, ast.Call) and callee(node) in _TRANSPARENT and len(dotted(node.func)) == 1:
        return [each for each in node.args if len(node.args) == 1 or not module.literal(each)]
    if isinstance(node, ast.Tuple | ast.List):
        return [each for each in node.elts if not module.literal(each)]
    return []


def _home(module: Module, node: ast.AST) -> ast.AST | None:
    """The function whose own variable is being read, if any."""
    owners = (scope for scope in module.scopes(node) if isinstance(node, ast.Name) and binds(scope, node.id))
    return next(owners, None)


def _is_aside(module: Module, node: ast.AST) -> bool:
    """Whether it is only printed, or used to count steps."""
    parent = module.parents[node]
    if isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Div | ast.FloorDiv):
        return parent.right is node
    return _is_printed(module, node)


def _is_printed(module: Module, node: ast.AST) -> bool:
    return any(
        callee(outer) in ("print", "format", "info") or isinstance(outer, ast.JoinedStr)
        for outer in module.ancestors(node)
    )
