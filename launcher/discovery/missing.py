"""What to tell the user of a knob that was not found."""

from collections.abc import Sequence


def not_found(name: str, reason: str = "", choices: Sequence[str] = (), has_run: bool = False) -> str:
    """Says that the rungs for a knob may be passed over, with the YAML that would settle it."""
    how = "by reading the job" + " or by watching it" * has_run
    head = f"{name} was not found {how}{f': {reason}' if reason else ''}."
    example = f"  {name}: {{flag: --FLAG}}  # or {{file: PATH, key: KEY}} or {{python: PATH, name: NAME}}"
    which = "the right one of these lines" if len(choices) > 1 else "a line like this"
    return "\n".join([f"{head} Put {which} in safe-train.yaml:", "knobs:", *(choices or [example])])
