"""The run record as JSON."""

import json
from dataclasses import asdict
from typing import Any, TypeVar

from launcher.model.run import Run

FORMAT = 1
T = TypeVar("T")


def to_document(run: Run) -> dict[str, Any]:
    return {"format": FORMAT, **asdict(run)}


def from_json(text: str | bytes) -> Run:
    return read_stored(text, Run, FORMAT, "a run record")


def read_stored(text: str | bytes, shape: type[T], newest: int, what: str) -> T:
    """Raises ValueError for anything but a `shape` of a known format. Passes over fields added later."""
    import msgspec  # a healthy run only writes

    try:
        document = json.loads(text)  # msgspec's parser refuses the surrogates in a name that is not UTF-8
        if document["format"] > newest:
            raise ValueError("it was written by a newer safe-train")
        return msgspec.convert(document, shape, dec_hook=lambda kind, text: kind(text))  # for paths
    except (KeyError, TypeError, RecursionError, msgspec.ValidationError) as error:
        raise ValueError(f"it is not {what}: {error}") from None
