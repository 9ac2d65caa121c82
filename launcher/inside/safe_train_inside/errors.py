"""The errors behind an error."""

from typing import List, Optional


def chain(error: Optional[BaseException]) -> List[BaseException]:
    """It, and each that was being handled when the one before was raised."""
    found: List[BaseException] = []
    while error is not None and error not in found:
        found.append(error)
        error = error.__context__
    return found
