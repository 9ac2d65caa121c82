"""Reads what a job's source says about its cards."""

import ast
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from launcher.discovery.names import hints_at_batch
from launcher.discovery.setting import Distance
from launcher.discovery.source.module import Module
from launcher.discovery.source.project import Project
from launcher.discovery.source.syntax import (
    argument,
    callee,
    defines_flag,
    dotted,
    is_main_guard,
    last_name,
    names_in,
    number,
    read_path,
    string,
)

# These divide one batch among the cards.
_SPLITTERS = {"MirroredStrategy", "MultiWorkerMirroredStrategy", "CentralStorageStrategy", "DataParallel"}
_SPLITTERS |= {"data_parallel", "multi_gpu_model", "create_device_mesh", "make_mesh"}
_LIGHTNING = ("Trainer", "Fabric")
_CARD = re.compile(r"(?:cuda:|(?:/job:\S+)?/?(?:device:)?gpu:)([0-9]+)", re.IGNORECASE)
_CONVERTERS = ("str", "int", "list", "format", "join", "map", "strip")
_STRATEGY = re.compile(r"(ddp|dp\b|fsdp|deepspeed).*", re.IGNORECASE)
# CUDA_VISIBLE_DEVICES; how many cards; which, as in `cuda:1`; or a sign that the job may use any of them.
Kind = Literal["visible", "count", "numbers", "several"]


class Guard(NamedTuple):
    """The job comes to a branch only if this setting is true, or above the number."""

    name: str
    above: int = 0
    switch: bool = False  # it is false unless its flag is typed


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


class CardValue(NamedTuple):
    """Something that the source says about its cards."""

    kind: Kind
    where: str
    text: str | None  # None if the source does not hold it
    name: str = ""  # the setting that it comes from
    guards: tuple[Guard, ...] = ()


def splitters(project: Project) -> list[tuple[Module, ast.expr, str]]:
    names = [*sorted(_SPLITTERS), *["Mesh"] * _imports(project, "jax")]
    calls: list[tuple[Module, ast.expr, str]] = [(m, c, callee(c)) for m, c in project.calls_of(*names)]
    return calls + [(m, n, "pmap") for m, n in project.reads.get("pmap", ()) if isinstance(n, ast.expr)]


def card_values(project: Project) -> Iterator[CardValue]:
    def value(kind: Kind, module: Module, node: ast.expr, sign: str = "") -> CardValue:
        where = f"{module.file}:{node.lineno} {sign}".strip()
        return CardValue(kind, where, None, guards=tuple(guards_of(project, module, node)))

    for site in project.sites_named("CUDA_VISIBLE_DEVICES"):
        text, name = _traced(project, site.module, site.value)
        if _overwrites(site.module, site.value) and _is_sure(project, site.module, site.value, name):
            yield value("visible", site.module, site.value)._replace(text=text, name=name)
    for module, node, name in splitters(project):
        yield value("several", module, node, f"uses {name}")
    for module, node in _expressions(project):
        if (card := _card_number(node)) is not None and _is_sure(project, module, node):
            yield value("numbers", module, node)._replace(text=str(card))
        elif count := _count(node):
            text, name = _traced(project, module, count)
            if text or project.distance(module) is not Distance.FAR:
                yield value("count", module, node)._replace(text=text, name=name)
        elif sign := "may pick a card by its number" if card else _sign(node):
            yield value("several", module, node, sign)


def _overwrites(module: Module, value: ast.expr) -> bool:
    """`setdefault` leaves the choice to whoever starts the job, and a copy is for another process."""
    targets = getattr(module.parents[value], "targets", ())
    return any(dotted(target)[-2:-1] == ("environ",) for target in targets)


def batch_per_gpu(project: Project) -> str:
    """These take every card that they see, and give each a whole batch."""
    if _imports(project, "transformers|trl|(pytorch_)?lightning"):
        for module, call in project.calls_of(*project.calls):
            if callee(call).endswith("Trainer") and not _count(call):
                return f"{module.file}:{call.lineno} uses {callee(call)}"
    for module, node in project.nodes:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
            words = names_in(node).split()
            if any(map(hints_at_batch, words)) and {"device_count", "local_device_count"} & set(words):
                return f"{module.file}:{node.lineno} multiplies the batch by the number of cards"
    return ""


def _imports(project: Project, packages: str) -> bool:
    return any(re.search(rf"\b(import|from) ({packages})\b", text) for text in project.texts.values())


def _expressions(project: Project) -> Iterator[tuple[Module, ast.expr]]:
    """Those that could be about cards, but for a flag's default, which is a setting."""
    for module, node in project.nodes:
        telling = isinstance(node, ast.Call | ast.Subscript | ast.Constant) and (
            _card_number(node) is not None or _sign(node) or _count(node)
        )
        if telling and isinstance(node, ast.expr) and not any(map(defines_flag, module.ancestors(node))):
            yield module, node


def _is_sure(project: Project, module: Module, node: ast.expr, name: str = "") -> bool:
    """Whether the job comes here on a machine with cards, if the setting `name` has a value."""
    tests = [
        set(names_in(outer.test).split()) if isinstance(outer, ast.If) else set()
        for outer in module.ancestors(node)
        if isinstance(outer, ast.If | ast.For | ast.While | ast.ExceptHandler) and not is_main_guard(outer)
    ]
    expected = {"is_available", "gpus", name} - {""}
    return project.distance(module) is not Distance.FAR and all(test & expected for test in tests)


def _traced(project: Project, module: Module, node: ast.expr) -> tuple[str | None, str]:
    """The value as far as the source holds it, and the name that it is read from."""
    while (inner := _converted(node)) is not None:
        node = inner
    path = read_path(node)
    if not path:
        return module.literal(node), ""
    if "environ" in path or "getenv" in path:
        return None, path[-1] if path[-1] != "CUDA_VISIBLE_DEVICES" else ""
    sites = project.sites_named(path[-1])
    sure = len(sites) == 1 and not sites[0].module.is_conditional(sites[0].value)
    return sites[0].literal if sure and sites[0].own_path[-1:] == sites[0].path else None, path[-1]


def _converted(node: ast.expr) -> ast.expr | None:
    """The x of `str(x)`, `f"{x}"`, `"%d" % x` or `",".join(str(i) for i in x)`."""
    if isinstance(node, ast.Call) and callee(node) in _CONVERTERS and node.args:
        return node.args[-1] if len(node.args) == 1 or callee(node) == "map" else None
    if isinstance(node, ast.JoinedStr) and len(node.values) == 1:
        return getattr(node.values[0], "value", None) if not string(node.values[0]) else node.values[0]
    if isinstance(node, ast.BinOp) and string(node.left) in ("%d", "%s", "%i"):
        return node.right
    return node.generators[0].iter if isinstance(node, ast.GeneratorExp | ast.ListComp) else None


def _card_number(node: ast.AST) -> int | None:
    index = None
    if found := _CARD.fullmatch(string(node) or ""):
        return int(found[1][:4])
    if isinstance(node, ast.Subscript):
        listed = last_name(node.value) or callee(node.value).removeprefix("list_")
        index = number(node.slice) if re.fullmatch(r"(physical_|logical_)?(gpus|devices)", listed) else None
    elif isinstance(node, ast.Call) and callee(node) in ("cuda", "set_device", "device"):
        paired = callee(node) == "device" and node.args[1:]
        index = number(argument(node, "index", 1) if paired else argument(node, "device", 0))
    return index if isinstance(index, int) and index >= 0 else None


def _count(node: ast.AST) -> ast.expr | None:
    """The argument of a call that says how many cards it takes."""
    if not isinstance(node, ast.Call):
        return None
    if callee(node) in _LIGHTNING:
        return argument(node, "devices") or argument(node, "gpus")
    if callee(node) == "ScalingConfig" and getattr(argument(node, "use_gpu"), "value", False):
        return argument(node, "num_workers")
    return argument(node, "tensor_parallel_size")


def _sign(node: ast.AST) -> str:
    if not isinstance(node, ast.Call):
        return ""
    name, owners = callee(node), dotted(node.func)[:-1]
    if name in ("spawn", "start_processes") and (
        argument(node, "nprocs") or {"mp", "multiprocessing"} & set(owners)
    ):
        return "" if number(argument(node, "nprocs", 2)) == 1 else "starts a process for each card"
    strategy = argument(node, "strategy") if name in _LIGHTNING and not _count(node) else None
    if _STRATEGY.fullmatch(string(strategy) or callee(strategy)):
        return "asks Lightning for every card"
    resources = argument(node, "resources_per_trial") or (node if name == "with_resources" else None)
    if (name == "remote" and argument(node, "num_gpus")) or (
        resources and "gpu" in names_in(resources).lower()
    ):
        return "lets Ray share out the cards"
    spreads = string(argument(node, "device_map")) in ("auto", "balanced") or argument(node, "tp_plan")
    return "spreads the model over the cards" if spreads else ""
