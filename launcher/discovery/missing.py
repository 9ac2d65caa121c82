"""What to tell the user of a knob that was not found."""

from collections.abc import Sequence


def not_found(name: str, reason: str = "", choices: Sequence[str] = (), has_run: bool = False) -> str:
    """Says that the rungs for a knob may be passed over, with the YAML that would settle it."""
    how = "by reading the job" + " or by watching it" * has_run
    head = f"{name} was not found {how}{f': {reason}' if reason else ''}."
    examples = [
        f"`knobs: {{{name}: {{flag: --FLAG}}}}`",
        "with `{file: PATH, key: KEY}`",
        "`{python: PATH, name: NAME}`",
    ]
    return f"{head} Name its place in safe-train.yaml: {' or '.join(choices or examples)}."
