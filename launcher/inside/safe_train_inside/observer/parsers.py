"""The numbers that the job's argument parser took, or that a notebook's cell assigns."""

import functools
import re

from .. import events
from ..patching import around, patch
from .given import given, program, report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, Mapping, Sequence, Tuple

    Edits = Sequence[Mapping[str, Any]]
    # The values by name, the help of each name, and the way to set one.
    View = Tuple[Dict[str, Any], Dict[str, Any], Callable[[str, Any], Any]]

_MOST_VALUES = 200
_ASSIGNMENT = r"(?m)^(\w+)( *= *)(\d{1,9})(?= *(?:#.*)?$)"
_depth = 0
_helps: "Dict[str, Any]" = {}  # of argparse's flags, by name


def hook(name: str, module: "Any", edits: "Edits") -> None:
    if name == "argparse":
        around(module.Action, "__init__", _note_help, __name__)
        _after(module.ArgumentParser, "parse_known_args", _argparse, edits)
    elif name == "jsonargparse":
        _after(module.ArgumentParser, "parse_args", _jsonargparse, edits)
    elif name == "absl.flags":
        _after(module.FlagValues, "__call__", _absl, edits)
    elif name == "click.core":
        _after(module.Command, "make_context", _click, edits)
    elif hasattr(module.InteractiveShell, "transform_cell"):
        patch(module.InteractiveShell, "transform_cell", lambda old: _reading_cells(old, edits), __name__)


def _note_help(original: "Any", action: "Any", *args: "Any", **options: "Any") -> None:
    original(action, *args, **options)
    _helps[str(options.get("dest"))] = options.get("help")


def _argparse(_: "Any", result: "Any") -> "View":
    return dict(getattr(result[0], "__dict__", {})), _helps, functools.partial(setattr, result[0])


def _jsonargparse(_: "Any", result: "Any") -> "View":
    return dict(result.items()), {}, result.__setitem__


def _absl(flags: "Any", _: "Any") -> "View":
    # Those of absl and of the frameworks are many, and none of them is the job's.
    ours = [
        flag
        for module, defined in flags.flags_by_module_dict().items()
        for flag in defined
        if not module.startswith(("absl", "tensorflow", "jax"))
    ]
    about = {flag.name: flag.help for flag in ours}
    return {flag.name: flag.value for flag in ours}, about, functools.partial(setattr, flags)


def _click(command: "Any", context: "Any") -> "View":
    about = {each.name: getattr(each, "help", "") for each in command.params}
    return dict(context.params), about, context.params.__setitem__


def _after(owner: "Any", method: str, view: "Callable[[Any, Any], View]", edits: "Edits") -> None:
    def wrap(original: "Any") -> "Any":
        @functools.wraps(original)
        def parse(self: "Any", *args: "Any", **options: "Any") -> "Any":
            global _depth
            _depth += 1
            try:
                result = original(self, *args, **options)
            finally:
                _depth -= 1
            if not _depth:  # a subcommand's values come again with the whole
                with events.tolerated("safe-train could not read the job's arguments"):
                    _take(view(self, result), edits)
            return result

        return parse

    patch(owner, method, wrap, __name__)


def _reading_cells(original: "Any", edits: "Edits") -> "Any":
    @functools.wraps(original)
    def transform_cell(*args: "Any", **options: "Any") -> "Any":
        cell = original(*args, **options)
        with events.tolerated("safe-train could not read a notebook's cell"):
            given.notebook = True
            old = {name: int(digits) for name, _, digits in re.findall(_ASSIGNMENT, cell)}
            new: Dict[str, Any] = {}
            _take((dict(old), {}, new.__setitem__), edits)

            def assignment(found: "Any") -> str:
                changes = found.group(1) in new and int(found.group(3)) == old[found.group(1)]
                return "".join(found.group(1, 2)) + str(new[found.group(1)] if changes else found.group(3))

            return re.sub(_ASSIGNMENT, assignment, cell)
        return cell

    return transform_cell


def _take(view: "View", edits: "Edits") -> None:
    values, about, assign = view
    if edits:
        from ..edits.given import parsed_changes

        for name, value in parsed_changes(edits, program(), values).items():
            assign(name, value)
            values[name] = value
    counts = dict(
        given.values, **{name: int(value) for name, value in values.items() if _is_count(name, value)}
    )
    counts = dict(sorted(counts.items(), key=lambda each: "batch" not in each[0].lower())[:_MOST_VALUES])
    if counts != given.values:
        helps = {name: str(about[name])[:100] for name in counts if "batch" in str(about.get(name)).lower()}
        given.values, given.described = counts, dict(given.described, **helps)
        report()


def _is_count(name: str, value: "Any") -> bool:
    if type(value) is str and "batch" in name.lower() and re.fullmatch(r"[0-9]{1,6}", value):
        value = int(value)
    return type(value) is int and 0 < value <= 2**20
