"""What to change where the job hands a number to its loader, or has it from its parser.

Only the value that the failed attempt had is changed. So the other runs of a sweep keep their own.
"""

import os
from typing import Any, Dict, List, Mapping, Sequence

Edits = Sequence[Mapping[str, Any]]

_lowered = False


def site_of(loader: Mapping[str, Any]) -> List[Any]:
    # A notebook's cell has the same file name in each kernel, but in another folder.
    lines = " ".join(f"{os.path.basename(file)}:{line}" for file, line in loader["frames"])
    return [loader["call"], lines, loader["shuffles"]]


def loader_changes(edits: Edits, program: str, loader: Mapping[str, Any]) -> Dict[str, int]:
    sizes, site = dict(loader["sizes"]), site_of(loader)
    changes = {}
    for edit in edits:
        if edit["program"] == program and edit.get("site") == site and sizes.get(edit["name"]) == edit["old"]:
            changes[edit["name"]] = sizes[edit["name"]] = int(edit["new"])
    return changes


def parsed_changes(edits: Edits, program: str, values: Mapping[str, Any]) -> Dict[str, Any]:
    global _lowered
    ours = [edit for edit in edits if "site" not in edit and edit["program"] == program]
    changes: Dict[str, Any] = {}
    for edit in sorted(ours, key=lambda edit: edit["follows"]):
        old = changes.get(edit["name"], values.get(edit["name"]))
        # More accumulation is right only in a run whose batch was made smaller.
        may = _lowered or not edit["follows"] or all(each["follows"] for each in ours)
        if may and type(old) in (int, str) and str(old) == edit["old"]:
            changes[edit["name"]] = int(edit["new"]) if type(old) is int else edit["new"]
            _lowered = True
    return changes
