"""What to tell the user of a knob that was not found."""

from collections.abc import Sequence


def not_found(name: str, reason: str = "", choices: Sequence[str] = ()) -> str:
    """Says that the rungs for a knob will be passed over, with the YAML that would settle it."""
    head = f"{name} was not found{f': {reason}' if reason else ''}. It cannot be changed if the job fails."
    example = f"  {name}: {{flag: --FLAG}}  # or {{file: PATH, key: KEY}} or {{python: PATH, name: NAME}}"
    which = "the right one of these lines" if len(choices) > 1 else "a line like this"
    return "\n".join([f"{head} Put {which} in safe-train.yaml:", "knobs:", *(choices or [example])])
