"""The flags that a script's parser defines: argparse, optparse, absl, click and Typer."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from launcher.discovery.option import Option, Position
from launcher.discovery.source.module import Module
from launcher.discovery.source.project import Project
from launcher.discovery.source.syntax import (
    Function,
    argument,
    callee,
    dotted,
    last_name,
    number,
    parameters,
    string,
)

_SWITCHES = ("store_true", "store_false", "store_const", "count", "BooleanOptionalAction")
_MOST_GROUPS = 10


@dataclass(frozen=True)
class Definition:
    option: Option
    module: Module
    default: ast.expr | None


def definitions(project: Project, args: Sequence[str]) -> list[Definition]:
    """Those of a subcommand that was not typed are left out."""
    found = [*_argparse(project, args), *_absl(project), *_click(project), *_typer(project)]
    return sorted(found, key=lambda each: project.modules.index(each.module))


def _option(module: Module, node: ast.expr | ast.arg, flags: Sequence[str], name: str = "") -> Option:
    longest = next((flag for flag in flags if flag.startswith("--")), flags[0])
    text = string(argument(node, "help")) if isinstance(node, ast.Call) else None
    name = name or longest.lstrip("-").replace("-", "_")
    return Option((longest, *flags), name, text or "", f"{module.file}:{node.lineno}")


def _flags(call: ast.Call) -> list[str]:
    return [flag for each in call.args if (flag := string(each) or "").startswith("-") and flag.strip("-")]


def _width(call: ast.Call) -> int | None:
    nargs = argument(call, "nargs")
    return None if string(nargs) in ("+", "*") else int(number(nargs) or 1)


def _argparse(project: Project, args: Sequence[str]) -> Iterator[Definition]:
    parsings = [argument(call, "args", 0) for _, call in project.calls_of("parse_args", "parse_known_args")]
    deaf = bool(parsings) and all(
        isinstance(each, ast.List | ast.Constant) and ast.unparse(each) != "None" for each in parsings
    )
    nested = bool(project.calls_of("add_subparsers"))
    greedy = any(
        last_name(nargs := argument(call, "nargs")) == "REMAINDER" or string(nargs) == "..."
        for _, call in project.calls_of("add_argument")
    )
    for module, call in project.calls_of("add_argument", "add_option"):
        if not (flags := _flags(call)):
            continue
        option = _option(module, call, flags, string(argument(call, "dest")) or "")
        action = argument(call, "action")
        width = 0 if (string(action) or last_name(action)) in _SWITCHES else _width(call)
        option = replace(option, width=width, abbreviates=True)
        parser = _parser_of(project, module, call) if nested else None
        if parser and callee(parser) == "add_parser":
            aliases = getattr(argument(parser, "aliases"), "elts", ())
            names = [string(each) for each in (argument(parser, "name", 0), *aliases)]
            typed = next((word for word in args if word in names), None)
            if not typed and all(names):
                continue
            option = replace(
                option, position=Position.AFTER_VERB if typed else Position.UNSURE, verb=typed or ""
            )
        elif nested and (not parser or argument(parser, "add_help")):
            option = replace(option, position=Position.UNSURE)
        elif nested or greedy:
            option = replace(option, position=Position.FIRST)
        if deaf or string(action) == "append":
            option = replace(option, position=Position.UNSURE)
        later = [s for s in project.sites_named(option.name) if s.path[0] == "set_defaults" and not nested]
        if later:
            yield Definition(option, later[-1].module, later[-1].value)
        else:
            yield Definition(option, module, argument(call, "default"))


def _parser_of(project: Project, module: Module, call: ast.Call) -> ast.Call | None:
    """The call that made the parser to which `call` adds, through any argument groups."""
    for _ in range(_MOST_GROUPS):
        if not isinstance(call.func, ast.Attribute):
            return None
        maker = call.func.value
        if not isinstance(maker, ast.Call):
            scope = module.scopes(call)[0]
            earlier = [
                site.value
                for site in project.sites_named(last_name(maker))
                if site.module is module
                and site.value.lineno < call.lineno
                and module.scopes(site.value)[0] is scope
            ]
            maker = earlier[-1] if earlier else maker
        if not isinstance(maker, ast.Call) or not callee(maker).endswith(("_group", "add_parser", "Parser")):
            return None
        if not callee(maker).endswith("_group"):
            return maker
        call = maker
    return None


def _absl(project: Project) -> Iterator[Definition]:
    for kind in [name for name in project.calls if name.startswith("DEFINE_")]:
        for module, call in project.calls[kind]:
            if name := string(argument(call, "name", 0)):
                short = string(argument(call, "short_name"))
                option = _option(
                    module, call, [f"--{name}", f"-{name}", *([f"-{short}"] if short else [])], name
                )
                option = replace(option, help=option.help or string(argument(call, "", 2)) or "")
                if "bool" in kind or "multi" in kind:
                    option = replace(option, width=0 if "bool" in kind else 1, position=Position.UNSURE)
                yield Definition(option, module, argument(call, "default", 1))


def _click(project: Project) -> Iterator[Definition]:
    for module, call in project.calls_of("option"):
        function = module.parents[call]
        if flags := _flags(call):
            name = next((text for each in call.args if (text := string(each) or "").isidentifier()), "")
            option = _option(module, call, flags, name)
            option = replace(option, width=0 if argument(call, "is_flag") else _width(call))
            position = _click_position(function) if isinstance(function, Function) else Position.UNSURE
            yield Definition(replace(option, position=position), module, argument(call, "default"))


def _click_position(function: Function) -> Position:
    decorators = {callee(each) for each in function.decorator_list}
    if decorators & {"group", "callback"}:
        return Position.FIRST
    return Position.LAST if "command" in decorators else Position.UNSURE


def _typer(project: Project) -> Iterator[Definition]:
    run = {last_name(argument(c, "", 0)) for _, c in project.calls_of("run") if "typer" in dotted(c.func)}
    if not run and not project.calls_of("Typer"):
        return
    for module, function in project.nodes:
        if not isinstance(function, Function):
            continue
        position = Position.LAST if function.name in run else _click_position(function)
        for parameter, default in parameters(function) if position is not Position.UNSURE else ():
            parts = [default, *(ast.walk(parameter.annotation) if parameter.annotation else ())]
            calls = [each for each in parts if isinstance(each, ast.Call)]
            if default is None or any(callee(each) == "Argument" for each in calls):
                continue
            call = next((each for each in calls if callee(each) == "Option"), None)
            flags = (_flags(call) if call else []) or ["--" + parameter.arg.lower().replace("_", "-")]
            option = replace(_option(module, call or parameter, flags, parameter.arg), position=position)
            yield Definition(
                option, module, argument(call, "default", 0) if call and call is default else default
            )
