"""What to change where the job hands a number to its loader, or has it from its parser.

Only the value that the failed attempt had is changed. So the other runs of a sweep keep their own.
"""

import os
from typing import Any, Dict, Mapping, Sequence, Tuple

Edits = Sequence[Mapping[str, Any]]


def site_of(loader: Mapping[str, Any]) -> Tuple[Any, ...]:
    """The call, whether it shuffles, and the file's name, line and mark of each caller."""
    marks = loader.get("marks") or [None] * len(loader["frames"])  # older records have none
    callers = [(os.path.basename(file), line, mark) for (file, line), mark in zip(loader["frames"], marks)]
    return loader["call"], loader["shuffles"], tuple(callers)


def is_same_site(one: Sequence[Any], other: Sequence[Any]) -> bool:
    """A worker may load its model from a file that has another name each time."""
    return (one[0], one[1], len(one[2])) == (other[0], other[1], len(other[2])) and all(
        line == other_line and (name == other_name or mark == other_mark)
        for (name, line, mark), (other_name, other_line, other_mark) in zip(one[2], other[2])
    )


def loader_changes(edits: Edits, program: str, loader: Mapping[str, Any]) -> Dict[str, int]:
    sizes, site = dict(loader["sizes"]), site_of(loader)
    changes = {}
    for edit in edits:
        is_here = "site" in edit and is_same_site(edit["site"], site) and _is_for(edit, program)
        if is_here and sizes.get(edit["name"]) == edit["old"]:
            changes[edit["name"]] = sizes[edit["name"]] = int(edit["new"])
    return changes


def _is_for(edit: Mapping[str, Any], program: str) -> bool:
    """The script itself may have been a temporary file."""
    return bool(
        edit["program"] == program
        or (edit["program"].endswith(".py") and not os.path.exists(edit["program"]))
    )


def parsed_changes(edits: Edits, program: str, values: Mapping[str, Any], lowered: bool) -> Dict[str, Any]:
    """`lowered` says that an earlier parser of this process has had a value changed."""
    ours = [edit for edit in edits if "site" not in edit and edit["program"] == program]
    changes: Dict[str, Any] = {}
    for edit in sorted(ours, key=lambda edit: edit["follows"]):
        old = changes.get(edit["name"], values.get(edit["name"]))
        # More accumulation is right only in a run whose batch was made smaller.
        may = lowered or changes or not edit["follows"] or all(each["follows"] for each in ours)
        if may and type(old) in (int, str) and str(old) == edit["old"]:
            changes[edit["name"]] = int(edit["new"]) if type(old) is int else edit["new"]
    return changes
