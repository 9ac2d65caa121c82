"""The numbers that a memory failure states about itself."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Figures:
    """Sizes are in bytes. None, or an empty shape, means that the log does not say."""

    requested: int | None = None
    in_use: int | None = None
    limit: int | None = None
    pool: int | None = None
    shape: tuple[int, ...] = ()
    in_keras: bool | None = None


def size_in(text: str, *patterns: str) -> int | None:
    """The size that stands at `SIZE` in the first pattern that the text holds."""
    for pattern in patterns:
        found = re.search(pattern.replace("SIZE", r"(\d{1,20}(?:\.\d+)?) ?([KMGTP]?)(?:i?B|bytes)?"), text)
        if found:
            return int(float(found[1]) * 1024 ** " KMGTP".index(found[2] or " "))
    return None
