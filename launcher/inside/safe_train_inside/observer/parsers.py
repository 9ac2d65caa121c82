"""The numbers that the job's argument parser took, or that a notebook's cell assigns."""

import functools
import re
from typing import Any, Callable, Dict, Tuple

from .. import events
from ..edits.given import parsed_changes
from ..patching import around, patch
from .given import Values

# The values by name, the help of each name, and the way to set one.
View = Tuple[Dict[str, Any], Dict[str, Any], Callable[[str, Any], Any]]

_MOST_VALUES = 200
_ASSIGNMENT = r"(?m)^(\w+)( *= *)(\d{1,9})(?= *(?:#.*)?$)"


def hook(name: str, module: Any, seen: Values) -> None:
    if name == "argparse":
        _hook_argparse(module, seen)
    elif name == "jsonargparse":
        _after(module.ArgumentParser, "parse_args", _jsonargparse, seen)
    elif name == "absl.flags":
        _after(module.FlagValues, "__call__", _absl, seen)
    elif name == "click.core":
        _after(module.Command, "make_context", _click, seen)
    elif hasattr(module.InteractiveShell, "transform_cell"):
        patch(module.InteractiveShell, "transform_cell", lambda old: _reading_cells(old, seen), __name__)


def _hook_argparse(module: Any, seen: Values) -> None:
    def note_help(original: Any, *args: Any, **options: Any) -> None:
        original(*args, **options)
        seen.helps[str(options.get("dest"))] = options.get("help")

    def view(_: Any, result: Any) -> View:
        return dict(getattr(result[0], "__dict__", {})), seen.helps, functools.partial(setattr, result[0])

    around(module.Action, "__init__", note_help, __name__)
    _after(module.ArgumentParser, "parse_known_args", view, seen)


def _jsonargparse(_: Any, result: Any) -> View:
    return dict(result.items()), {}, result.__setitem__


def _absl(flags: Any, _: Any) -> View:
    # Those of absl and of the frameworks are many, and none of them is the job's.
    ours = [
        flag
        for module, defined in flags.flags_by_module_dict().items()
        for flag in defined
        if not module.startswith(("absl", "tensorflow", "jax"))
    ]
    about = {flag.name: flag.help for flag in ours}
    return {flag.name: flag.value for flag in ours}, about, functools.partial(setattr, flags)


def _click(command: Any, context: Any) -> View:
    about = {each.name: getattr(each, "help", "") for each in command.params}
    return dict(context.params), about, context.params.__setitem__


def _after(owner: Any, method: str, view: Callable[[Any, Any], View], seen: Values) -> None:
    def wrap(original: Any) -> Any:
        @functools.wraps(original)
        def parse(self: Any, *args: Any, **options: Any) -> Any:
            seen.open_parsers += 1
            try:
                result = original(self, *args, **options)
            finally:
                seen.open_parsers -= 1
            if not seen.open_parsers:  # a subcommand's values come again with the whole
                with events.tolerated("safe-train could not read the job's arguments"):
                    _take(view(self, result), seen)
            return result

        return parse

    patch(owner, method, wrap, __name__)


def _reading_cells(original: Any, seen: Values) -> Any:
    @functools.wraps(original)
    def transform_cell(*args: Any, **options: Any) -> Any:
        cell = original(*args, **options)
        with events.tolerated("safe-train could not read a notebook's cell"):
            seen.given.notebook = True
            old = {name: int(digits) for name, _, digits in re.findall(_ASSIGNMENT, cell)}
            new: Dict[str, Any] = {}
            _take((dict(old), {}, new.__setitem__), seen)

            def assignment(found: Any) -> str:
                changes = found.group(1) in new and int(found.group(3)) == old[found.group(1)]
                return "".join(found.group(1, 2)) + str(new[found.group(1)] if changes else found.group(3))

            return re.sub(_ASSIGNMENT, assignment, cell)
        return cell

    return transform_cell


def _take(view: View, seen: Values) -> None:
    (values, about, assign), given = view, seen.given
    if seen.edits:
        changes = parsed_changes(seen.edits, seen.program(), values, seen.has_changed_a_flag)
        for name, value in changes.items():
            assign(name, value)
            values[name], seen.has_changed_a_flag = value, True
    counts = dict(
        given.values, **{name: int(value) for name, value in values.items() if _is_count(name, value)}
    )
    counts = dict(sorted(counts.items(), key=lambda each: "batch" not in each[0].lower())[:_MOST_VALUES])
    if counts != given.values:
        helps = {name: str(about[name])[:100] for name in counts if "batch" in str(about.get(name)).lower()}
        given.values, given.described = counts, dict(given.described, **helps)
        seen.report()


def _is_count(name: str, value: Any) -> bool:
    if type(value) is str and "batch" in name.lower() and re.fullmatch(r"[0-9]{1,6}", value):
        value = int(value)
    return type(value) is int and 0 < value <= 2**20
