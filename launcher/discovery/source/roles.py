"""Whether a piece of code is about training or about evaluation."""

import ast
from itertools import pairwise

from launcher.discovery.names import Role, role_of, words
from launcher.discovery.source.module import Module
from launcher.discovery.source.syntax import argument, callee, dotted, last_name, names_in, string

_TRIALS = {"debug", "smoke", "quick", "dry", "toy"}
_SWITCHES = ("train", "training", "is_train", "is_training")


def role_at(module: Module, node: ast.AST) -> Role | None:
    """By the nearest call, assignment or function that tells."""
    for outer in module.ancestors(node):
        role = None
        if isinstance(outer, ast.keyword):
            role = role_of(outer.arg or "")
        elif isinstance(outer, ast.Call):
            role = _role_of_call(outer)
        elif isinstance(outer, ast.Assign):
            role = role_of(" ".join(name for target in outer.targets for name in dotted(target)))
        if role:
            return role
        if isinstance(outer, ast.stmt):
            break
    if any(_is_trial(outer, inner) for inner, outer in pairwise([node, *module.ancestors(node)])):
        return Role.EVALUATION
    # A function called `train` often evaluates too, so only the opposite is believed.
    names = [scope.name for scope in module.scopes(node) if not isinstance(scope, ast.Module)]
    return Role.EVALUATION if role_of(*names) is Role.EVALUATION else None


def _is_trial(branch: ast.AST, taken: ast.AST) -> bool:
    """Whether it is the body of `if args.debug:` or `if mode == "test":`."""
    if not isinstance(branch, ast.If) or taken not in branch.body:
        return False
    names = names_in(branch.test)
    negated = any(isinstance(each, ast.Not | ast.NotEq | ast.NotIn) for each in ast.walk(branch.test))
    return not negated and (role_of(names) is Role.EVALUATION or not _TRIALS.isdisjoint(words(names)))


def _role_of_call(call: ast.Call) -> Role | None:
    for name in _SWITCHES:
        if isinstance(switch := argument(call, name), ast.Constant):
            return Role.TRAINING if switch.value else Role.EVALUATION
    subset = string(argument(call, "subset") or argument(call, "split") or argument(call, "mode")) or ""
    first = argument(call, "dataset", 0)
    data = [*([first] if first else []), *([call.func] if isinstance(call.func, ast.Attribute) else [])]
    if isinstance(first, ast.Call) and (role := _role_of_call(first)):
        return role_of(callee(call)) or role
    names = " ".join(string(each) or last_name(each) for part in data for each in ast.walk(part))
    return role_of(callee(call), subset, names)
