"""Reads the traits of a job from its source."""

import ast
import re
from collections.abc import Iterator

from launcher.discovery.names import hints_at_batch, is_accumulation
from launcher.discovery.source.cards import batch_per_gpu, card_values, splitters
from launcher.discovery.source.project import Project
from launcher.discovery.source.syntax import dotted, last_name, names_in
from launcher.discovery.traits import Traits

_LOADS_CONFIG = re.compile(r"yaml|json|toml|conf", re.IGNORECASE)
_CARD_COUNT = re.compile(
    r"world_?size|gpus|replicas|device_count|(num|n)_?(devices|processes|gpu)", re.IGNORECASE
)


def traits_of(project: Project) -> Traits:
    return Traits(
        card_values=tuple(card_values(project)),
        batch_per_gpu=batch_per_gpu(project),
        splits_batch=bool(splitters(project)) or _divides_batch(project),
        loads_config=any(
            _LOADS_CONFIG.search(".".join(dotted(call.func)))
            for _, call in project.calls_of("load", "safe_load", "fromfile")
        ),
        derives_accumulation=_derives_accumulation(project),
    )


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
