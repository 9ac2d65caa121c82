"""The run record as JSON, and the versioned form that all stored files share."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from launcher.model.run import Run
from launcher.record.files import make_private, write_whole
from launcher.record.paths import RunPaths

FORMAT = 1
T = TypeVar("T")


def to_document(run: Run) -> dict[str, Any]:
    return {"format": FORMAT, **asdict(run)}


def from_json(text: str | bytes) -> Run:
    return read_stored(text, Run, FORMAT, "a run record")


def read_record(run_id: str | None) -> Run | None:
    with suppress(OSError, ValueError):
        return from_json(RunPaths.of(run_id).record.read_bytes()) if run_id else None
    return None


def store(path: Path, version: int, fields: Mapping[str, Any]) -> None:
    """Raises OSError."""
    make_private(path.parent)
    write_whole(path, json.dumps({"format": version, **fields}) + "\n")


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
