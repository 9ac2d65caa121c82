"""Binds a ladder's `python:` declaration."""

import ast

from launcher.command.files import is_file, resolved
from launcher.command.program import Program
from launcher.discovery.source.module import BadSource, Module, read_source
from launcher.discovery.source.sites import BATCH_POSITIONS, Kind, Site, sites_of
from launcher.errors import UserError, did_you_mean
from launcher.model.job import Binding, Job
from launcher.model.ladder import Declaration


def bind_python(declaration: Declaration, job: Job, program: Program) -> list[Binding]:
    """Raises UserError if a name matches nothing, unless the declaration is optional."""
    paths = [resolved(folder, declaration.target) for folder in (job.folder, *program.roots)]
    path = next(filter(is_file, paths), paths[0])
    try:
        sites = sites_of(Module(path, job.folder, read_source(path)))
    except BadSource as error:
        if declaration.optional:
            return []
        raise UserError(
            f"{declaration.where}: {declaration.target} cannot be read ({error}). Check the path, which "
            "starts from the folder where the command runs."
        ) from None
    found: dict[ast.expr, Site] = {}
    for name in declaration.names:
        matches = _meant([site for site in sites if _is_named(site, name)])
        if not matches and not declaration.optional:
            known = {site.name for site in sites if site.literal and site.kind is not Kind.ARGUMENT}
            hint = did_you_mean(name, sorted(known)[:200]) if known else "Check the name."
            raise UserError(f"{declaration.where}: {declaration.target} gives `{name}` no value. {hint}")
        found |= {site.value: site for site in matches}
    return [
        Binding(site.place, _original(site, declaration), declaration.min, declaration.multiple_of)
        for site in sorted(
            found.values(), key=lambda site: bool(declaration.start) and site.literal != declaration.start
        )
    ]


def _is_named(site: Site, name: str) -> bool:
    wanted = tuple(name.lstrip(".").split("."))
    if site.kind is Kind.ARGUMENT and site.name == "batch_size" and wanted == site.path[:1]:
        return wanted[0] in BATCH_POSITIONS
    paths = (site.path, tuple(part for part in site.path if part != "self"))
    return any(path[-len(wanted) :] == wanted for path in paths)


def _meant(sites: list[Site]) -> list[Site]:
    """The likeliest kind of site, and the others that repeat its value, as a function's default may."""
    literals = [site for site in sites if site.literal not in (None, "None")]
    if not literals:
        # The value is computed, so the whole expression gives way.
        return sorted(sites, key=lambda site: site.kind)[:1]
    kind = min(site.kind for site in literals)
    values = {site.literal for site in literals if site.kind is kind}
    return sorted((site for site in literals if site.literal in values), key=lambda site: site.kind)


def _original(site: Site, declaration: Declaration) -> str | None:
    return declaration.start if site.literal in (None, "None") else site.literal
