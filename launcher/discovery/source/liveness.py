"""Which code of a project can run. A function or class can, once running code has named it."""

import ast
import re
from collections import defaultdict
from collections.abc import Sequence

from launcher.command.program import Program
from launcher.discovery.source.module import Module
from launcher.discovery.source.syntax import Function, callee, is_main_guard, last_name, string

Definition = Function | ast.ClassDef

# Every script has these, so a mention elsewhere says nothing about this one's.
_EVERYWHERE = {"main", "run", "parse_args", "get_args", "cli"}
_HANDS_OVER = re.compile(r"regist|main|callback|config|group")


def live_nodes(modules: Sequence[Module], unparsed: Sequence[str], program: Program) -> set[ast.AST]:
    """The first module is the script. `unparsed` is the text of those that were only skimmed."""
    script = modules[0]
    named = {word for text in unparsed for word in re.findall(r"\w+", text)} - _EVERYWHERE
    commands = [node for module in modules for node in module.tree.body if _command_names(node)]
    dormant: dict[str, dict[Module, list[ast.AST]]] = defaultdict(dict)
    waiting: list[tuple[Module, ast.AST]] = []
    for module in modules:
        for node in module.tree.body:
            if not isinstance(node, Definition):
                runs = module is script or not is_main_guard(node)
            elif node in commands:
                runs = len(commands) == 1 or not _command_names(node).isdisjoint(program.args)
            else:
                runs = _is_handed_over(node) or (module is not script and node.name in named)
                dormant[node.name].setdefault(module, []).append(node)
            waiting += [(module, node)] if runs else []
    # A console script calls its function from outside, and tf.app.run() calls `main` without naming it.
    waiting += [(script, ast.Name(program.function))] if program.function else []
    waiting += [(script, node) for node in dormant["main"].get(script, ())]
    live: set[ast.AST] = set()
    while waiting:
        module, current = waiting.pop()
        if current not in live:
            live.add(current)
            waiting += [(module, child) for child in ast.iter_child_nodes(current)]
            homes = dormant.get(_mention(current), {})
            for home in [module] if module in homes and not isinstance(current, ast.Attribute) else homes:
                waiting += [(home, node) for node in homes[home]]
                homes[home] = []
    return live


def _mention(node: ast.AST) -> str:
    if isinstance(node, ast.alias):
        return node.name if node.asname else ""
    if isinstance(node, ast.Constant):
        return "" if node.value in _EVERYWHERE else string(node) or ""
    return last_name(node) if isinstance(node, ast.Name | ast.Attribute) else ""


def _command_names(node: ast.AST) -> set[str]:
    """The words that choose it, if it is a command of click or Typer."""
    decorators = node.decorator_list if isinstance(node, Function) else []
    for call in decorators:
        if isinstance(node, Function) and isinstance(call, ast.Call) and callee(call) == "command":
            given = [
                string(each) for each in (*call.args, *(k.value for k in call.keywords if k.arg == "name"))
            ]
            short = re.sub(r"_(cmd|command)$", "", node.name)
            return {node.name, node.name.replace("_", "-"), short.replace("_", "-"), *filter(None, given)}
    return set()


def _is_handed_over(node: Definition) -> bool:
    return any(_HANDS_OVER.search(callee(each) or last_name(each)) for each in node.decorator_list)
