"""Reads the traits of a job from its source."""

import ast
import re
from collections.abc import Iterator

from launcher.discovery.names import hints_at_batch, is_accumulation
from launcher.discovery.source.project import Project
from launcher.discovery.source.syntax import (
    argument,
    callee,
    defines_flag,
    dotted,
    last_name,
    names_in,
    number,
    string,
)
from launcher.discovery.traits import Traits

# These divide one batch among the cards.
_SPLITTERS = {"MirroredStrategy", "MultiWorkerMirroredStrategy", "CentralStorageStrategy", "DataParallel"}
_SPLITTERS |= {"data_parallel", "multi_gpu_model", "create_device_mesh", "make_mesh"}
_KERAS_CALLS = ("fit", "fit_generator", "evaluate", "predict")
_LOADS_CONFIG = re.compile(r"yaml|json|toml|conf", re.IGNORECASE)
_LATER_CARD = re.compile(r"(cuda:|(/job:\S+)?/?(device:)?gpu:)[1-9][0-9]*", re.IGNORECASE)
_CARD_COUNT = re.compile(
    r"world_?size|gpus|replicas|device_count|(num|n)_?(devices|processes|gpu)", re.IGNORECASE
)


def traits_of(project: Project) -> Traits:
    splitters = [f"{m.file}:{c.lineno} uses {callee(c)}" for m, c in project.calls_of(*sorted(_SPLITTERS))]
    splitters += [
        f"{m.file}:{n.lineno} uses pmap" for m, n in project.reads.get("pmap", ()) if isinstance(n, ast.expr)
    ]
    return Traits(
        several_gpus=next(iter(splitters), "") or next(_other_signs(project), ""),
        splits_batch=bool(splitters) or _divides_batch(project),
        uses_keras=_uses_keras(project),
        loads_config=any(
            _LOADS_CONFIG.search(".".join(dotted(call.func)))
            for _, call in project.calls_of("load", "safe_load", "fromfile")
        ),
        derives_accumulation=_derives_accumulation(project),
    )


def _uses_keras(project: Project) -> bool:
    """A PyTorch project may hold Keras code too, for export."""
    script = project.texts[project.script.path]
    texts = [script] if re.search(r"\b(import|from) torch\b", script) else project.texts.values()
    has_keras = any(re.search(r"\b(tf_)?keras\b", text) for text in texts)
    return has_keras and bool(project.calls_of(*_KERAS_CALLS))


def _other_signs(project: Project) -> Iterator[str]:
    for module, node in project.nodes:
        if (
            isinstance(node, ast.expr)
            and (sign := _sign(node))
            and not any(map(defines_flag, module.ancestors(node)))
        ):
            yield f"{module.file}:{node.lineno} {sign}"
    for site in project.sites_named("CUDA_VISIBLE_DEVICES"):
        if re.search(r"(?<!-)[1-9]", site.literal or ""):
            yield f"{site.module.file}:{site.value.lineno} chooses its own cards"


def _sign(node: ast.expr) -> str:
    if _LATER_CARD.fullmatch(text := string(node) or ""):
        return f"names {text}"
    if isinstance(node, ast.Subscript) and (number(node.slice) or 0) >= 1:
        listed = re.fullmatch(
            r"(physical_|logical_)?(gpus|devices)",
            last_name(node.value) or callee(node.value).removeprefix("list_"),
        )
        return "picks a card by its number" if listed else ""
    if not isinstance(node, ast.Call):
        return ""
    name, owners = callee(node), dotted(node.func)[:-1]
    if name in ("spawn", "start_processes") and (
        argument(node, "nprocs") or {"mp", "multiprocessing"} & set(owners)
    ):
        return "" if number(argument(node, "nprocs", 2)) == 1 else "starts a process for each card"
    index = argument(node, "index", 1) if name == "device" and node.args[1:] else argument(node, "device", 0)
    if name in ("cuda", "set_device", "device") and (number(index) or 0) >= 1:
        return "picks a card by its number"
    if name in ("Trainer", "Fabric") and _is_several(argument(node, "devices") or argument(node, "gpus")):
        return "asks Lightning for several cards"
    return (
        "spreads the model over the cards"
        if string(argument(node, "device_map")) in ("auto", "balanced")
        else ""
    )


def _is_several(node: ast.expr | None) -> bool:
    if isinstance(node, ast.List | ast.Tuple):
        return [number(each) for each in node.elts] not in ([], [0])
    if isinstance(node, ast.Call):
        return callee(node) == "device_count"
    return number(node) not in (None, 0, 1) or string(node) not in (None, "0", "1", "0,")


def _divisions(nodes: Iterator[ast.AST]) -> Iterator[ast.BinOp]:
    return (
        n for n in nodes if isinstance(n, ast.BinOp) and isinstance(n.op, ast.Div | ast.FloorDiv | ast.Mod)
    )


def _divides_batch(project: Project) -> bool:
    return any(
        hints_at_batch(last_name(node.left)) and _CARD_COUNT.search(names_in(node.right))
        for node in _divisions(node for _, node in project.nodes)
    )


def _derives_accumulation(project: Project) -> bool:
    """Also if it takes the batch for the whole, and divides that by the accumulation."""
    sites = [site for name in project.sites if is_accumulation(name) for site in project.sites[name]]
    derived = (node for site in sites for node in _divisions(ast.walk(site.value)))
    return any(hints_at_batch(names_in(node)) for node in derived) or any(
        hints_at_batch(last_name(node.left))
        and re.search(r"size|bs", last_name(node.left).lower())
        and any(map(is_accumulation, names_in(node.right).split()))
        for node in _divisions(node for _, node in project.nodes)
    )
