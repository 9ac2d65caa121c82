"""The errors that users are meant to see."""

import difflib
from collections.abc import Iterable

LAUNCHER_ERROR = 125


class UserError(Exception):
    """Names a cause and its fix. It is printed without a traceback."""

    def __init__(self, message: str, exit_code: int = LAUNCHER_ERROR) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class CannotRetry(Exception):
    """The ladder has a rung left, but another attempt would not be safe."""

    def __init__(self, reason: str, advice: str) -> None:
        super().__init__(reason)
        self.advice = advice


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else all of them."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(word, choices, n=1, cutoff=0.7)
    return f"Did you mean `{nearest[0]}`?" if nearest else f"Choose from: {', '.join(choices)}."
